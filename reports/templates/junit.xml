<?xml version="1.0" encoding="UTF-8"?>
{%- let [tests, failures, skipped] = self.totals() %}
<testsuites name="histsweep compare" tests="{{ tests }}" failures="{{ failures }}" errors="{{ self.doubts().len() }}" skipped="{{ skipped }}">
{%- if !self.doubts().is_empty() %}
  <testsuite name="Inconclusive" tests="{{ self.doubts().len() }}" failures="0" errors="{{ self.doubts().len() }}" skipped="0">
  {%- for doubt in self.doubts() %}
    <testcase classname="Inconclusive" name="{{ self::xml(doubt) }}"><error type="inconclusive" message="{{ self::xml(doubt) }}"/></testcase>
  {%- endfor %}
  </testsuite>
{%- endif %}
{%- for section in document.sections %}
  <testsuite name="{{ self::xml(section.title) }}" tests="{{ section.entries.len() }}" failures="{{ section.count(Status::Failed) }}" errors="0" skipped="{{ section.count(Status::Skipped) }}">
  {%- for entry in section.entries %}
    <testcase classname="{{ self::xml(section.title) }}" name="{{ self::xml(entry.name) }}">
    {%- if entry.status == Status::Failed %}
      <failure type="regressed" message="{{ Self::message(entry) }}">{{ Self::details(section, entry) }}</failure>
    {%- else %}
      {%- if entry.status == Status::Skipped %}
      <skipped message="{{ Self::message(entry) }}"/>
      {%- endif %}
      <system-out>{{ Self::details(section, entry) }}</system-out>
    {%- endif %}
    </testcase>
  {%- endfor %}
  </testsuite>
{%- endfor %}
</testsuites>
