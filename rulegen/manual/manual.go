// Package manual reads the pages that document CANN's aclnn functions, docs/aclnn*.md, which are in
// Chinese. A page has a row for each parameter, then notes for single chips, then a list of errors.
package manual

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"torchnpugo/rulegen/chip"
	"torchnpugo/rulegen/cpp"
	"torchnpugo/rulegen/dtype"
)

// Parameter is what a page says of one, on one family. A zero says that the page is silent.
type Parameter struct {
	Name    string
	DTypes  dtype.Set
	MaxRank int64
	// SameAs names the parameters that must have its dtype.
	SameAs []string
}

// Page describes one function.
type Page struct {
	// Folder is the op's, within its repository.
	Folder string
	// Parameters has no entry for a family that lacks the function.
	Parameters map[chip.Family][]Parameter
}

var (
	heading   = regexp.MustCompile(`^\s*(aclnn\w+)GetWorkspaceSize`)
	chipNotes = regexp.MustCompile(`(?s)<!-- npu="([^"]*)"[^>]*>(.*?)<!-- end[^>]*>`)
	// A row of a table in HTML or in Markdown, or an item of a list.
	row      = regexp.MustCompile(`(?m)<tr>\s*<td[^>]*>\W*(\w+)((?s:.*?))</tr>|^\s*\|\s*(\w+)(.*)|^\s*[-*] (\w+)\s*[(（](.*)`)
	markup   = regexp.MustCompile(`</?[a-z]+[^<>]*>|\]\([^)]*\)`)
	word     = regexp.MustCompile(`\w+`)
	sentence = regexp.MustCompile(`[^。；\n]+`)
	// "0-8" alone in a cell or before "dimensions"; "at most 8"; "8 dimensions and up are not supported".
	rankLimit = regexp.MustCompile(`(?m)^\s*\d\s*[-~]\s*(\d)\s*$|\d\s*[-~到至]\s*(\d)\s*维|(?:超过|大于|高于|小于等于|≤|最大|最高|最多)\D{0,9}(\d)(?:\D|$)|不支持(\d)维以上`)
)

// The words that the reading turns on.
const (
	returnValues = "返回值"
	supports     = "支持"
	lacks        = "不支持"
	dataType     = "数据类型"
)

var (
	alike       = regexp.MustCompile(`一致|相同|不同|一样|同\w`) // "consistent", "the same", "different"
	conditional = regexp.MustCompile(`当|如果|若|时`)        // "when", "if"
	besides     = regexp.MustCompile(`额外|还支持|也支持`)      // "in addition"
	ofRank      = regexp.MustCompile(`维|(?i:dim)`)
)

// Read finds the pages of one repository, by the name of their function.
func Read(repository fs.FS) (map[string]Page, error) {
	pages := map[string]Page{}
	isPage := func(file string) bool {
		matches, _ := path.Match("aclnn*.md", path.Base(file))
		return matches && path.Base(path.Dir(file)) == "docs"
	}
	err := cpp.Walk(repository, isPage, func(file, text string) {
		sections := strings.Split(text, "\n## ")
		for _, section := range sections {
			if name := heading.FindStringSubmatch(section); name != nil {
				pages[name[1]] = Page{path.Dir(path.Dir(file)), readSection(section, sections[min(1, len(sections)-1)])}
			}
		}
	})
	return pages, err
}

// readSection takes a function's section, and the one that says which products have it.
func readSection(section, products string) map[chip.Family][]Parameter {
	described, errors, _ := strings.Cut(section, returnValues+"：")
	rows := readRows(chipNotes.ReplaceAllString(described, ""), plain(errors))
	page := map[chip.Family][]Parameter{}
	for _, family := range chip.All {
		if strings.Contains(notesOn(family, products), lacks) {
			continue
		}
		page[family] = slices.Clone(rows)
		for _, note := range sentence.FindAllString(notesOn(family, described), -1) {
			amend(page[family], note)
		}
	}
	return page
}

func notesOn(family chip.Family, text string) (notes string) {
	for _, match := range chipNotes.FindAllStringSubmatch(text, -1) {
		if slices.Contains(strings.Split(match[1], ","), family.Mark) {
			notes += plain(match[2])
		}
	}
	return notes
}

// plain puts each cell on a line of its own.
func plain(text string) string {
	return markup.ReplaceAllString(strings.NewReplacer("</td>", "\n", "</li>", "\n", "|", "\n").Replace(text), "")
}

func readRows(described, errors string) (parameters []Parameter) {
	var texts []string
	for _, match := range row.FindAllStringSubmatch(described, -1) {
		text := plain(match[2] + match[4] + match[6])
		parameters = append(parameters, Parameter{Name: match[1] + match[3] + match[5], DTypes: dtypesIn(text), MaxRank: maxRankIn(text)})
		texts = append(texts, text)
	}
	for i, text := range texts {
		own := &parameters[i]
		for _, said := range sentence.FindAllString(text, -1) {
			for _, other := range namedIn(said, parameters) {
				if alike.MatchString(said) && other != own {
					refer(own, other, said)
				}
			}
		}
	}
	for _, said := range sentence.FindAllString(errors, -1) {
		named := namedIn(said, parameters)
		for _, one := range named {
			if one.MaxRank == 0 && ofRank.MatchString(said) {
				one.MaxRank = maxRankIn(said)
			}
			for _, other := range named {
				if other != one && strings.Contains(said, dataType) && alike.MatchString(said) {
					one.SameAs = append(one.SameAs, other.Name)
				}
			}
		}
	}
	return parameters
}

// refer takes in a sentence which says that a parameter is like another.
func refer(own, other *Parameter, said string) {
	if strings.Contains(said, "类型") { // "type"
		own.SameAs, other.SameAs = append(own.SameAs, other.Name), append(other.SameAs, own.Name)
	}
	if own.DTypes == 0 {
		own.DTypes = other.DTypes
	}
	if own.MaxRank == 0 {
		own.MaxRank = other.MaxRank
	}
}

// amend applies one sentence of a family's notes.
func amend(parameters []Parameter, note string) {
	given, withheld, _ := strings.Cut(note, lacks)
	added, named := dtypesIn(given), namedIn(note, parameters)
	for i := range parameters {
		p := &parameters[i]
		isNamed := slices.Contains(named, p)
		switch {
		case named != nil && !isNamed, conditional.MatchString(note):
			continue
		case added == 0 || !strings.Contains(given, supports):
		case besides.MatchString(given):
			p.DTypes |= added
		case isNamed || p.DTypes == 0 || p.DTypes&added == added:
			p.DTypes = added
		case p.DTypes&added != 0:
			p.DTypes |= added
		}
		p.DTypes &^= dtypesIn(withheld)
	}
}

func namedIn(text string, parameters []Parameter) (named []*Parameter) {
	words := word.FindAllString(text, -1)
	for i := range parameters {
		if slices.Contains(words, parameters[i].Name) {
			named = append(named, &parameters[i])
		}
	}
	return named
}

func dtypesIn(text string) (set dtype.Set) {
	for _, name := range word.FindAllString(text, -1) {
		set |= dtype.OfCANN(name)
	}
	return set
}

func maxRankIn(text string) (most int64) {
	for _, match := range rankLimit.FindAllStringSubmatch(text, -1) {
		limit, _ := strconv.ParseInt(strings.Join(match[1:], ""), 10, 64)
		most = max(most, limit)
	}
	return most
}
