package selector

import (
	"strconv"
	"strings"
)

// Converting is a prefix that makes a selector convert a string property to a number or a boolean
// wherever the selector uses it as one. ActiveMQ has the same prefix. Columns in errors do not count it.
const Converting = "convert_string_expressions:"

// convert marks for conversion each name under n whose position calls for a number or a condition.
// want is the class that n's own position calls for.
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
	case formAnd, formOr, formNot:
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

// asNumber converts a string that holds a decimal number. It returns any other value unchanged.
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

// asCondition converts a string to a boolean. As in Java, every string but "true", in any case, is false.
func asCondition(v value) value {
	if v.kind != kindString {
		return v
	}
	return boolean(truthOf(strings.EqualFold(v.text, "true")))
}
