// Command nodekeeper removes the dead nodes of a Docker Swarm that runs on Azure scale sets or AWS Auto Scaling groups.
package main

import (
	"os"

	"github.com/nodekeeper/nodekeeper/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
