// Blocks are allocated on one of the runtime's threads and freed on another.
package main

// #include <stdlib.h>
// #include <string.h>
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"unsafe"
)

func main() {
	const workers, each = 8, 10000
	texts := make(chan *C.char, 1000)
	for worker := 0; worker < workers; worker++ {
		go func() {
			for i := 0; i < each; i++ {
				texts <- C.CString(strings.Repeat("x", i%3000))
			}
		}()
	}
	total := 0
	for i := 0; i < workers*each; i++ {
		text := <-texts
		total += int(C.strlen(text))
		C.free(unsafe.Pointer(text))
	}
	fmt.Println(total)
	os.Exit(exec.Command("sh", "-c", "exit 3").Run().(*exec.ExitError).ExitCode())
}
