package trace

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"torchnpugo/rulegen/cpp"
)

// bare knows one macro, which returns unless its first argument holds.
type bare struct{}

func (bare) Constant(string) Value                 { return Value{} }
func (bare) Call(string, Arguments) (Value, bool)  { return Value{}, false }
func (bare) Method(Value, string, Arguments) Value { return Value{} }
func (bare) Fits(cpp.Parameter, Value) bool        { return true }

func (bare) Guard(_ string, arguments Arguments, returned *Value) (leaves, result Value) {
	if returned == nil {
		return Bool(false), Value{}
	}
	return arguments.At(0).Not(), *returned
}

const helpers = `
	namespace a { static const int kTwo = 2; }
	class Skipped { int f(int x, int y) { return 99; } };
	static void set(int& target, int value = 0) { target = value; }
	int forever(int n) { return forever(n); }
`

// run gives the result of a body in which x is 1 and y is unknown.
func run(body string) Value {
	library := cpp.Library{}
	library.Add("f.cpp", helpers+"int f(int x, int y) {"+body+"}", func(line string) bool { return strings.Contains(line, "YES") })
	if len(library["f"]) == 0 {
		return Value{}
	}
	return New(library, bare{}).Run(library["f"][0], Arguments{Int(1)})
}

var known = map[string]int64{
	"return x + a::kTwo - 1;":                                                  2,
	"if (y) return 5; else return 5;":                                          5,
	"if (y && x == 2) return 4; return 5;":                                     5,
	"if (y || x) return 4; return 5;":                                          4,
	"int z = 3; { int z = 4; } return z;":                                      3,
	"set(y, 6); return y;":                                                     6,
	"if (y) throw Error(); return x < 2 ? 7 : 8;":                              7,
	"switch (x) { case 0: return 1; case 1: case 2: y = 9; break; } return y;": 9,
	"switch (x) { default: return 1; case 1: return 2; }":                      2,
	"for (int i = 0; i < x; i++) { return 3; } return 4;":                      3,
	"while (y) { if (y) continue; break; } return x;":                          1,
	"CHECK(x == 2, LOG(\"a; b)\"), return 3); return 4;":                       3,
	"auto [p, q] = std::make_pair(y, 8); return q;":                            8,
	"std::set<int> s = {1, 2}; return s.find(x) != s.end();":                   1,
	"std::map<int, int> m = {{0, 5}, {1, 6}}; return m.find(x)->second;":       6,
	"auto g = [&]() { return 2; }; /* return 3; */ return (int64_t)x;":         1,
	"\n#if NO\nreturn 1;\n#elif YES\nreturn 2;\n#else\nreturn 3;\n#endif\n":    2,
}

func TestWhatHoldsOnEveryPathIsKnown(t *testing.T) {
	for body, want := range known {
		assert.Equal(t, Int(want), run(body), body)
	}
}

// To know any of these would be the seed of a false alarm.
func TestWhatMayDifferIsUnknown(t *testing.T) {
	for _, body := range []string{
		"if (y) return 4; return 5;",
		"if (y) x = 2; return x;",
		"y && (x = 2); return x;",
		"CHECK(y, return 3); return 4;",
		"switch (y) { case 0: return 1; } return 2;",
		"int a = 0, b = 0, c = 0; while (y) { c = b; b = a; a = 1; } return c;",
		"for (auto item : y) { x += 1; } return x;",
		"unknown(&x); return x;",
		"std::tie(x, y) = unknown(); return x;",
		"std::set<int> s = {2}; s.insert(y); return s.count(x);",
		"do { if (y) return 2; } while (0); return 1;",
		"try { x = 2; } catch (...) { } return x;",
		"if (auto z = y; z) { return 2; } return 1;",
		"return forever(x);",
	} {
		assert.Equal(t, Value{}, run(body), body)
	}
}

func TestMangledCodeNeitherPanicsNorHangs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for body := range known {
		for range 300 {
			from := random.IntN(len(body))
			to := min(len(body), from+random.IntN(8))
			mangled := body[:from] + string(`(){}[]<>;:,"#`[random.IntN(13)]) + body[to:]
			assert.NotPanics(t, func() { run(mangled) }, mangled)
		}
	}
}
