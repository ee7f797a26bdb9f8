(ns histsweep
  "A Jepsen checker that calls the histsweep binary."
  (:require [clojure.java.io :as io]
            [clojure.java.shell :as shell]
            [jepsen.checker :as checker]
            [jepsen.store :as store]))

(def fields
  "Every field of an event that histsweep reads. Others, such as :exception, may not print as EDN."
  [:index :time :type :process :f :key :value :node :final? :rebalance-log :seek-to-beginning?])

(defn checker
  "Takes the options of `histsweep check`, as in (checker \"--model\" \"cas-register\").

  The history is written into the run's directory, beside jepsen.log, so histsweep reads the test's consistency models
  and parameters as a sweep would. It splits independent keys by itself: do not wrap it in independent/checker."
  [& options]
  (reify checker/Checker
    (check [_ test history _opts]
      (let [file (store/path! test "histsweep.edn")]
        (with-open [out (io/writer file)]
          (binding [*out* out, *print-length* nil, *print-level* nil]
            (doseq [op history]
              (prn (select-keys op fields)))))
        (let [{:keys [exit out err]} (apply shell/sh "histsweep" "check" (str file) options)]
          {:valid?      (case (long exit) 0 true, 1 false, :unknown)
           :explanation (str out err)})))))
