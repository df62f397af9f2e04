// Command rulegen writes the tables of dtypes, ranks and CPU fallbacks from checkouts of the vendor's
// source. It only reads them: it fetches nothing and builds nothing. docs/rules.md says how to run it.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"torchnpugo/rulegen/agree"
)

const (
	factsFile     = "npucore/limits/facts_generated.go"
	fallbacksFile = "npucore/ops/fallbacks.go"
)

type options struct {
	folder, aten, root string
	check, anyRevision bool
}

func main() {
	var o options
	flag.StringVar(&o.folder, "checkouts", "", "the `folder` that holds the checkouts")
	flag.StringVar(&o.aten, "aten", "", "PyTorch's native_functions.yaml `file`")
	flag.StringVar(&o.root, "root", ".", "the project's `folder`")
	flag.BoolVar(&o.check, "check", false, "write nothing, and fail if the tables would change")
	flag.BoolVar(&o.anyRevision, "any-revision", false, "read the checkouts at whatever revisions they are")
	flag.Parse()
	if err := generate(o, pinned); err != nil {
		fmt.Fprintf(os.Stderr, "rulegen: %v.\n", err)
		os.Exit(1)
	}
}

func generate(o options, wanted pins) error {
	if o.folder == "" {
		return errors.New("name the folder that holds the vendor's checkouts with -checkouts")
	}
	checkouts, err := open(o.folder, wanted.repositories, o.anyRevision)
	if err != nil {
		return err
	}
	nativeFunctions, err := readPinned(o.aten, wanted.nativeFunctions, o.anyRevision)
	if err != nil {
		return err
	}
	sources, err := read(checkouts[1:])
	if err != nil {
		return err
	}
	if err := sources.Plugin.UseNamesOf(nativeFunctions); err != nil {
		return err
	}
	stems, err := fallbacks(checkouts[0], sources.Plugin, nativeFunctions)
	if err != nil {
		return err
	}
	list, listErr := fallbackList(checkouts[:2], stems)
	facts, factsErr := tables(checkouts[1:], sources, agree.Facts(sources))
	if err := errors.Join(listErr, factsErr); err != nil {
		return err
	}
	return errors.Join(o.deliver(factsFile, facts), o.deliver(fallbacksFile, list))
}

func (o options) deliver(name string, text []byte) error {
	file := filepath.Join(o.root, name)
	if !o.check {
		return os.WriteFile(file, text, 0o644)
	}
	committed, err := os.ReadFile(file)
	if err == nil && !bytes.Equal(committed, text) {
		err = fmt.Errorf("%s is not what the checkouts give. Run again without -check", file)
	}
	return err
}
