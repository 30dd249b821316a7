package loader

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
)

// The blocks at the top level of a test file, beside locals.
const (
	blockTest      = "test"
	blockMock      = "mock"
	blockVariables = "variables"
)

// TestGroup is those tests of one file that give the variables the same values,
// and so can share a definition. See Options.Tests.
type TestGroup struct {
	// Paths are the flows that it tests.
	Paths []string
	// Mockable says whether a test can stand in for a type of handler.
	Mockable func(handlerType string) bool

	path                 string
	file                 *file
	variables            hclsyntax.Attributes
	locals, mocks, tests []*hclsyntax.Block
}

// FindTests reads the test files among paths, and in the folders among them.
// The other paths are the flows; if there are none, the test files' folders
// are. Its error is always an *Error.
func FindTests(paths []string) ([]*TestGroup, error) {
	l := newLoader(Options{})
	var flows, folders []string
	var groups []*TestGroup
	seen := fileSet{}
	for _, path := range paths {
		found := []string{path}
		if info, err := os.Stat(path); err != nil {
			l.unreadable(path, err)
			continue
		} else if info.IsDir() {
			found, flows = l.filesIn(path, isVisibleTest), append(flows, path)
		} else if isTestFile(path) {
			folders = append(folders, filepath.Dir(path))
		} else {
			found, flows = nil, append(flows, path)
		}
		for _, name := range found {
			if info, err := os.Stat(name); err != nil || seen.add(info) {
				groups = append(groups, l.groupTests(name)...)
			}
		}
	}
	if len(groups) == 0 && !l.failed() {
		l.fail(hcl.Range{}, "No tests in "+strings.Join(paths, ", "),
			"Write test blocks in a file named *_test.hcl, beside the flows. Subfolders are read only with --recursive.")
	}
	if l.failed() {
		return nil, l.report()
	}
	if len(flows) == 0 {
		flows = folders
	}
	for _, group := range groups {
		group.Paths = flows
	}
	return groups, nil
}

// TestFolders returns root and the folders below it, if they have a test file.
func TestFolders(root string) (folders []string, err error) {
	files, err := FilesBelow(root)
	for _, path := range files {
		if folder := filepath.Dir(path); isTestFile(path) && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders, err
}

// FilesBelow returns the flow and test files in a folder and its subfolders,
// but for hidden ones. For a file it returns that file.
func FilesBelow(root string) (files []string, err error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{root}, err
	}
	root = strings.TrimSuffix(root, "/") + "/" // Follows a link to a folder.
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == root:
		case entry.IsDir() && entry.Name()[0] == '.':
			return fs.SkipDir
		case !entry.IsDir() && (IsFlowFile(entry.Name()) || isVisibleTest(entry.Name())):
			files = append(files, path)
		}
		return err
	})
	return files, err
}

func isVisibleTest(name string) bool { return isTestFile(name) && !isHidden(name) }

// groupTests parses a test file, and sorts its tests by their variables.
func (l *loader) groupTests(path string) (groups []*TestGroup) {
	f := l.parse(path, false)
	if f == nil {
		return nil
	}
	shared := TestGroup{path: path, file: f, variables: l.variablesOf(f.body, nil)}
	for _, attribute := range f.body.Attributes {
		l.fail(attribute.NameRange, fmt.Sprintf("Unexpected setting %q at the top level", attribute.Name),
			"Give a flow's variables in variables { }, and name values to reuse in locals { }.")
	}
	named := map[string]*hclsyntax.Block{}
	var tests []*hclsyntax.Block
	for _, block := range f.body.Blocks {
		switch block.Type {
		case blockVariables:
		case blockMock:
			shared.mocks = append(shared.mocks, block)
		case blockLocals:
			if l.hasLabels(block) {
				shared.locals = append(shared.locals, block)
			}
		case blockTest:
			if !l.hasLabels(block, "NAME") {
				continue
			}
			if first := named[block.Labels[0]]; first != nil {
				l.fail(block.LabelRanges[0], "A second "+title(block), fmt.Sprintf("The first is at %s. Rename one.", position(first.TypeRange)))
			}
			named[block.Labels[0]], tests = block, append(tests, block)
		default:
			l.unknownInTestFile(block)
		}
	}
	byValues := map[string]*TestGroup{}
	for _, test := range tests {
		variables := l.variablesOf(test.Body, shared.variables)
		var key strings.Builder
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			fmt.Fprintf(&key, "%q", variables[name].SrcRange.SliceBytes(f.source))
		}
		group := byValues[key.String()]
		if group == nil {
			group = new(shared)
			group.variables, byValues[key.String()], groups = variables, group, append(groups, group)
		}
		group.tests = append(group.tests, test)
	}
	return groups
}

func (l *loader) unknownInTestFile(block *hclsyntax.Block) {
	kinds := []string{blockLocals, blockMock, blockTest, blockVariables}
	detail := hint(block.Type, kinds, "blocks of a test file")
	if _, inFlow := topLevel[block.Type]; inFlow && expr.Suggest(block.Type, kinds) == "" {
		detail = "It belongs in a flow file, whose name does not end in _test.hcl."
	} else if find(block.Type, stepFields()) != nil {
		detail = `It belongs inside test "NAME" { … }.`
	}
	l.fail(block.TypeRange, fmt.Sprintf("Unknown top-level block %q", block.Type), detail)
}

// variablesOf returns inherited, with the values of body's variables block.
func (l *loader) variablesOf(body *hclsyntax.Body, inherited hclsyntax.Attributes) hclsyntax.Attributes {
	variables := hclsyntax.Attributes{}
	maps.Copy(variables, inherited)
	var first *hclsyntax.Block
	for _, block := range body.Blocks {
		if block.Type != blockVariables || !l.hasLabels(block) {
			continue
		}
		if first = cmp.Or(first, block); first != block {
			l.fail(block.TypeRange, "A second variables block", fmt.Sprintf("The first is at %s. Join them.", position(first.TypeRange)))
		}
		for _, inner := range block.Body.Blocks {
			l.fail(inner.TypeRange, "variables cannot hold blocks", "Write NAME = VALUE for each variable.")
		}
		maps.Copy(variables, block.Body.Attributes)
	}
	return variables
}
