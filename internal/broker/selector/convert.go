package selector

import (
	"strconv"
	"strings"
)

// Converting is the prefix with which a selector reads text as a number or a boolean where
// it uses it as one. It is ActiveMQ's for the same, and takes no columns in errors.
const Converting = "convert_string_expressions:"

// convert marks the names below n that stand where their class is known; want is n's own.
func (n *node) convert(want class) {
	switch n.form {
	case formName:
		switch want {
		case classNumber:
			n.form = formAsNumber
		case classCondition:
			n.form = formAsCondition
		}
		return
	case formArithmetic:
		want = classNumber
	case formAll, formAny, formNot:
		want = classCondition
	case formCompare:
		want = n.args[0].class()
		if want == classAny {
			want = n.args[1].class()
		}
		if op := n.ops[0]; op != symEqual && op != symUnequal {
			want = classNumber
		}
	default:
		return
	}
	for _, arg := range n.args {
		arg.convert(want)
	}
}

// asNumber leaves alone what is not the text of a decimal number.
func asNumber(v value) value {
	text := strings.TrimSpace(v.text)
	if text == "" || strings.Trim(text, "0123456789+-.eE") != "" {
		return v
	}
	if !strings.ContainsAny(text, ".eE") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return long(n)
		}
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return double(f)
	}
	return v
}

// asCondition takes any text but "true" for false, as Java does.
func asCondition(v value) value {
	if v.kind != kindString {
		return v
	}
	return boolean(truthOf(strings.EqualFold(v.text, "true")))
}
