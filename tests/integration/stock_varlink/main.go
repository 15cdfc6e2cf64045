// Asks the service at the given address for all that it tells, through the Varlink project's own
// Go library, and prints that as JSON.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/varlink/go/varlink"
	"github.com/varlink/go/varlink/idl"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var report struct {
		Product string
		Methods map[string][]string
		Status  interface{}
		Unknown *varlink.MethodNotFound
	}
	var interfaces []string

	ctx := context.Background()
	connection, err := varlink.NewConnection(ctx, os.Args[1])
	check(err)
	check(connection.GetInfo(ctx, nil, &report.Product, nil, nil, &interfaces))

	report.Methods = map[string][]string{}
	for _, name := range interfaces {
		text, err := connection.GetInterfaceDescription(ctx, name)
		check(err)
		description, err := idl.New(text)
		check(err)
		for _, method := range description.Methods {
			report.Methods[description.Name] = append(report.Methods[description.Name], method.Name)
		}
	}

	check(connection.Call(ctx, "io.stackd.GetStatus", nil, &report.Status))
	report.Unknown, _ = connection.Call(ctx, "io.stackd.Nope", nil, nil).(*varlink.MethodNotFound)
	check(json.NewEncoder(os.Stdout).Encode(report))
}
