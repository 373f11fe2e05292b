package selector

// A form says what kind of expression a node is.
type form uint8

const (
	formConstant form = iota
	formName
	formAsNumber    // a name whose string value is converted to a number
	formAsCondition // a name whose string value is converted to a boolean
	formArithmetic  // args[0] ops[0] args[1] ops[1] args[2] ..., from left to right
	formCompare     // args[0] ops[0] args[1]
	formAnd
	formOr
	formNot
	formIsNull
	formIn
	formLike
)

// A node is an expression. A chain of operators of one precedence is a single node, so a tree is only as
// deep as its text nests. It is a struct, not an interface, so that the caller's lookup does not escape
// to the heap.
type node struct {
	form form
	args []*node
	ops  []symbol

	constant value
	name     string
	set      map[string]bool
	pattern  pattern
}

// eval returns the value of n.
func (n *node) eval(lookup func(string) any) value {
	switch n.form {
	case formConstant:
		return n.constant
	case formName:
		return valueOf(lookup(n.name))
	case formAsNumber:
		return asNumber(valueOf(lookup(n.name)))
	case formAsCondition:
		return asCondition(valueOf(lookup(n.name)))
	case formArithmetic:
		v := n.args[0].eval(lookup)
		for i, op := range n.ops {
			v = calculate(op, v, n.args[i+1].eval(lookup))
		}
		return v
	}
	return boolean(n.test(lookup))
}

// test returns the value of n as a condition.
func (n *node) test(lookup func(string) any) truth {
	switch n.form {
	case formCompare:
		return compare(n.ops[0], n.args[0].eval(lookup), n.args[1].eval(lookup))
	case formAnd:
		t := yes
		for i := 0; i < len(n.args) && t != no; i++ {
			t = min(t, n.args[i].test(lookup))
		}
		return t
	case formOr:
		t := no
		for i := 0; i < len(n.args) && t != yes; i++ {
			t = max(t, n.args[i].test(lookup))
		}
		return t
	case formNot:
		return -n.args[0].test(lookup)
	case formIsNull:
		return truthOf(n.args[0].eval(lookup).kind == kindNull)
	case formIn:
		v := n.args[0].eval(lookup)
		if v.kind != kindString {
			return unknown
		}
		return truthOf(n.set[v.text])
	case formLike:
		v := n.args[0].eval(lookup)
		if v.kind == kindNull {
			return unknown
		}
		return truthOf(v.kind == kindString && n.pattern.matches(v.text))
	}
	return n.eval(lookup).truth()
}

// A class is what the parser knows of an expression's type. Its value is the phrase that errors use.
type class string

const (
	classAny       class = "a name"
	classCondition class = "a condition"
	classNumber    class = "a number"
	classString    class = "a string"
)

func (n *node) class() class {
	switch {
	case n.form == formName:
		return classAny
	case n.form == formArithmetic || n.constant.isNumber():
		return classNumber
	case n.constant.kind == kindString:
		return classString
	}
	return classCondition
}

func constant(v value) *node { return &node{form: formConstant, constant: v} }

func combine(f form, args ...*node) *node { return &node{form: f, args: args} }

func binary(f form, a *node, op symbol, b *node) *node {
	return &node{form: f, args: []*node{a, b}, ops: []symbol{op}}
}

func negatedIf(negated bool, n *node) *node {
	if negated {
		return combine(formNot, n)
	}
	return n
}
