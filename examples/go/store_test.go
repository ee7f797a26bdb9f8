// A Go test that records a history and has histsweep check it. STALE=1 plants a bug.
package store

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"
)

// Operation has the fields of porcupine.Operation, which can stand in its place.
type Operation struct {
	ClientId      int
	Input, Output any
	Call, Return  int64
}

type Input struct {
	Op, Key string
	Value   int
}

// check fails the test with histsweep's explanation, unless the history is consistent.
func check(t *testing.T, history []Operation, options ...string) {
	t.Helper()
	text, err := json.Marshal(history)
	if err != nil {
		t.Fatal(err)
	}
	command := exec.Command("histsweep", append([]string{"check", "-"}, options...)...)
	command.Stdin = bytes.NewReader(text)
	if explanation, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, explanation)
	}
}

func TestStoreIsLinearizable(t *testing.T) {
	var store sync.Map
	var clients sync.WaitGroup
	var lock sync.Mutex
	var history []Operation
	start := time.Now()
	for client := range 4 {
		record := func(input Input, do func() any) {
			call := time.Since(start).Nanoseconds()
			output := do()
			operation := Operation{client, input, output, call, time.Since(start).Nanoseconds()}
			lock.Lock()
			defer lock.Unlock()
			history = append(history, operation)
		}
		clients.Add(1)
		go func() {
			defer clients.Done()
			for n := range 100 {
				cached, _ := store.Load("x")
				value := client*1000 + n
				record(Input{"put", "x", value}, func() any { store.Store("x", value); return nil })
				record(Input{"get", "x", 0}, func() any {
					if os.Getenv("STALE") != "" {
						return cached
					}
					current, _ := store.Load("x")
					return current
				})
			}
		}()
	}
	clients.Wait()
	check(t, history, "--model", "map")
}
