(ns histsweep
  "A Jepsen checker that calls the histsweep binary. Untested: it has never been run, with or without Jepsen."
  (:require [clojure.java.io :as io]
            [clojure.java.shell :as shell]
            [jepsen.checker :as checker]
            [jepsen.store :as store]))

(defn checker
  "Takes the options of `histsweep check`, as in (checker \"--model\" \"cas-register\"). It splits independent keys
  by itself, so it needs no independent/checker around it."
  [& options]
  (reify checker/Checker
    (check [_ test history opts]
      (let [file (store/path! test (:subdirectory opts) "histsweep.edn")]
        (with-open [out (io/writer file)]
          (binding [*out* out, *print-length* nil, *print-level* nil]
            (doseq [op history]
              (prn (select-keys op [:type :process :f :value :time :final?])))))
        (let [{:keys [exit out err]} (apply shell/sh "histsweep" "check" (str file) options)]
          {:valid?      (case (long exit) 0 true, 1 false, :unknown)
           :explanation (str out err)})))))
