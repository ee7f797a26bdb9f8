//! Bundles, pictures, comparison and the report, as users meet them.

mod agreement;
mod bundles;
mod changes;
mod comparing;
mod damage;
mod glossary;
mod logs;
mod notations;
mod page;
mod service;
mod show;
mod statistics;
mod support;
