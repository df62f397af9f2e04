package patches

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const pagePath = "../docs/patches.md"

var update = flag.Bool("update", false, "rewrite "+pagePath)

const pageHead = `# The patch tables

<!-- Generated from patches/ by ` + "`go test ./patches -update`" + `. -->

These are all the changes that the patch groups make. [porting.md](porting.md) explains how to use them. ~torch-npu-go patches~ prints the same tables, and ~torch_npu_go.patches.status()~ says what has become of each entry in a process.

| Action | What happens to the target |
|---|---|
| alias | It becomes another object. |
| fit | Its NPU counterpart serves it, under CUDA's signature. Where that lacks an argument, one that *tunes* is dropped with a warning, a *moot* one is dropped in silence, and any other raises unless it has its default. |
| answer | The calling module decides whether the NPU's version or the original runs. |
| translate | The listed argument is rewritten, and no other. |
| wrap | A function of this package takes its place. |
| install | A change that is more than one attribute is made, and undone on revert. |
| supply | The user's code can import a stand-in for a package that is not installed. |

An *optional* name is one that not every release of torch or torch_npu has. Where it is missing, ~status()~ calls the entry ~absent~. A name to *fit* that only torch_npu lacks raises that it is unsupported. Any other entry that fails is left out with a warning, unless it is *essential*: then its group is not applied.
`

func TestThePageInDocsIsCurrent(t *testing.T) {
	page := renderPage()
	if *update {
		require.NoError(t, os.WriteFile(pagePath, []byte(page), 0o644))
	}
	committed, err := os.ReadFile(pagePath)
	require.NoError(t, err)
	require.Equal(t, page, string(committed), "run `go test ./patches -update`")
}

func renderPage() string {
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(pageHead, "~", "`"))
	for _, area := range gather(Table(), func(e Entry) string { return e.Area }) {
		fmt.Fprintf(&page, "\n## %s (group `%s`)\n\n", area[0].Area, area[0].Group)
		page.WriteString("| Targets | Action | Only for | Why |\n|---|---|---|---|\n")
		for _, row := range gather(area, describe) {
			fmt.Fprintf(&page, "| %s | %s |\n", targets(row), describe(row[0]))
		}
	}
	page.WriteString("\n## Variables that are followed\n\n| Ascend's | Follows | Unless this is set | Releases of the vendor's |\n|---|---|---|---|\n")
	for _, c := range counterparts {
		releases := c.with.describe()
		if c.without != "" {
			releases = "The others"
		}
		fmt.Fprintf(&page, "| %s | %s | %s | %s |\n", code(c.name), code(c.from...), code(strings.Fields(c.unless)...), releases)
	}
	page.WriteString("\n| Allocator option that is passed on | Releases of the vendor's |\n|---|---|\n")
	for _, key := range slices.Sorted(maps.Keys(sharedAllocatorKeys)) {
		fmt.Fprintf(&page, "| %s | %s |\n", code(key), sharedAllocatorKeys[key].describe())
	}
	page.WriteString("\nA listed release counts with its later post-releases. The built-in runtime is like the newest.\n")
	fmt.Fprintf(&page, "\n## Packages that are told there is no CUDA\n\nThese have a path for NPUs: %s.\n\nThese would build or load NVIDIA kernels: %s.\n",
		code(packagesThat(KnowsNPUs)...), code(packagesThat(NeedsNVIDIA)...))
	fmt.Fprintf(&page, "\n%s gets your code's answer, so that `torchrun --nproc_per_node gpu` counts the NPUs.\n", code(packagesThat(AsksForUsers)...))
	fmt.Fprintf(&page, "\nNo package above finds a stand-in, and nor do these: %s. These modules do, since they import what the user's files name: %s.\n",
		code(packagesThat(HasNPUKernels)...), code(packagesThat(ImportsForUsers)...))
	return page.String()
}

// gather groups entries by key, in order of first appearance.
func gather(entries []Entry, key func(Entry) string) [][]Entry {
	var groups [][]Entry
	for _, entry := range entries {
		i := slices.IndexFunc(groups, func(group []Entry) bool { return key(group[0]) == key(entry) })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], entry)
	}
	return groups
}

// targets lists a row's names. A module or class with many of them is named once.
func targets(row []Entry) string {
	const many = 4
	owner := func(e Entry) string { return e.Name[:strings.LastIndex(e.Name, ".")+1] }
	var single, shared []string
	for _, entries := range gather(row, owner) {
		prefix := owner(entries[0])
		var members []string
		for _, entry := range entries {
			switch {
			case strings.Contains(entry.Name, " "):
				single = append(single, entry.Name)
			case len(entries) < many || prefix == "":
				single = append(single, code(entry.Name))
			default:
				members = append(members, strings.TrimPrefix(entry.Name, prefix))
			}
		}
		if members != nil {
			shared = append(shared, "In "+code(strings.TrimSuffix(prefix, "."))+": "+code(members...))
		}
	}
	if single != nil {
		shared = slices.Insert(shared, 0, strings.Join(single, ", "))
	}
	return strings.Join(shared, "<br>")
}

func describe(e Entry) string {
	action := strings.TrimSpace(string(e.Action) + " " + code(slices.Sorted(maps.Keys(e.Arguments))...))
	if e.Presence != "" {
		action += ", optional"
	}
	if e.Essential {
		action += ", essential"
	}
	if e.Tuning != nil {
		action += "; tunes: " + code(e.Tuning...)
	}
	if e.Moot != nil {
		action += "; moot: " + code(e.Moot...)
	}
	conditions := strings.Fields(e.Versions.String())
	if e.Runtime != "" {
		conditions = append(conditions, string(e.Runtime))
	}
	return action + " | " + code(conditions...) + " | " + e.Reason
}

func (f feature) describe() string {
	if f == "" || f == everywhere {
		return "All"
	}
	return strings.ReplaceAll(string(f), " ", ", ") + " and all later"
}

func code(words ...string) string {
	if len(words) == 0 {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}
