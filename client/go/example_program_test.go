package stackd_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"stackd.invalid/stackd"
)

func runIn(t *testing.T, folder string, argv ...string) {
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir = folder
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", argv, err, output)
	}
}

// The example is built by its own go:generate line, but into another folder.
func TestExampleProgram(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	source, err := os.ReadFile("example/main.go")
	check(t, err)
	generate := regexp.MustCompile(`go:generate (.* -o) `).FindSubmatch(source)
	program, object := filepath.Join(t.TempDir(), "example"), filepath.Join(t.TempDir(), "calls.o")
	runIn(t, "example", append(strings.Fields(string(generate[1])), object)...)
	runIn(t, "example", "go", "build", "-buildvcs=false", "-o", program)

	var output strings.Builder
	example := exec.CommandContext(f.ctx, program, object, f.targetPID(), f.target.Path, "leaf")
	example.Env = append(os.Environ(), "STACKD_SOCKET="+f.socket)
	example.Stdout = &output
	messages, err := example.StderrPipe()
	check(t, err)
	check(t, example.Start())
	if line, _ := bufio.NewReader(messages).ReadString('\n'); !strings.HasPrefix(line, "Tracing") {
		t.Fatalf("the example said %q", line)
	}
	f.descend(1)
	check(t, example.Process.Signal(os.Interrupt))
	check(t, example.Wait())

	want := `^"go_target", thread \d+, argument 1\n.*"leaf" ".*target.c":\d+\n(.*"descend".*\n){2}` +
		`.*"main".*\n(.*\n)+\t\(complete\)\n$`
	if !regexp.MustCompile(want).MatchString(output.String()) {
		t.Fatalf("the example printed:\n%s", &output)
	}
}
