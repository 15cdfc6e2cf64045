// Encodes, compresses and decodes records on a few goroutines, without end.
package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"sort"
)

type record struct {
	Name string
	Tags map[string]int
}

func roundTrip(records []record) error {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if err := json.NewEncoder(writer).Encode(records); err != nil {
		return err
	}
	writer.Close()
	reader, err := gzip.NewReader(&packed)
	if err != nil {
		return err
	}
	return json.NewDecoder(reader).Decode(&records)
}

func work(failed chan<- error) {
	for {
		records := make([]record, 500)
		for i := range records {
			records[i] = record{fmt.Sprint("item ", i*7919%1000), map[string]int{"index": i}}
		}
		sort.Slice(records, func(i, j int) bool { return records[i].Name < records[j].Name })
		if err := roundTrip(records); err != nil {
			failed <- err
		}
	}
}

func main() {
	failed := make(chan error)
	for i := 0; i < 4; i++ {
		go work(failed)
	}
	panic(<-failed)
}
