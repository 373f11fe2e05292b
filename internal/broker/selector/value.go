package selector

import "cmp"

// A truth is a value of three-valued logic, ordered so that AND is min, OR is max and NOT is negation.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// A kind is the type of a value.
type kind uint8

const (
	kindNull kind = iota
	kindBool
	kindLong
	kindDouble
	kindString
)

// A value is what an expression yields; the zero value is NULL. Unlike an interface, it holds the result of
// arithmetic without allocating.
type value struct {
	kind   kind
	long   int64   // an integer, or a boolean's truth
	double float64 // a floating-point number, or an integer promoted to one
	text   string
}

func long(n int64) value     { return value{kind: kindLong, long: n, double: float64(n)} }
func double(f float64) value { return value{kind: kindDouble, double: f} }

func boolean(t truth) value {
	if t == unknown {
		return value{}
	}
	return value{kind: kindBool, long: int64(t)}
}

func valueOf(v any) value {
	switch v := v.(type) {
	case bool:
		return boolean(truthOf(v))
	case int64:
		return long(v)
	case float64:
		return double(v)
	case string:
		return value{kind: kindString, text: v}
	}
	return value{}
}

func (v value) isNumber() bool { return v.kind == kindLong || v.kind == kindDouble }

// truth reads v as a condition. A number or a string is false.
func (v value) truth() truth {
	switch v.kind {
	case kindNull:
		return unknown
	case kindBool:
		return truth(v.long)
	}
	return no
}

// compare applies a comparison operator. Between different types every operator is false, even <>.
func compare(op symbol, a, b value) truth {
	switch {
	case a.kind == kindNull || b.kind == kindNull:
		return unknown
	case a.kind == kindLong && b.kind == kindLong:
		return truthOf(holds(op, a.long, b.long))
	case a.isNumber() && b.isNumber():
		return truthOf(holds(op, a.double, b.double))
	case a.kind == b.kind && (op == symEqual || op == symUnequal):
		return truthOf((a == b) == (op == symEqual))
	}
	return no
}

func holds[T cmp.Ordered](op symbol, a, b T) bool {
	switch op {
	case symEqual:
		return a == b
	case symUnequal:
		return a != b
	case symLess:
		return a < b
	case symLessOrEqual:
		return a <= b
	case symGreater:
		return a > b
	default:
		return a >= b
	}
}

// calculate applies an arithmetic operator with Java's numeric promotion. Dividing an integer by zero, where
// Java would throw, gives the floating-point answer: an infinity or NaN.
func calculate(op symbol, a, b value) value {
	switch {
	case !a.isNumber() || !b.isNumber():
		return value{}
	case a.kind == kindLong && b.kind == kindLong && (op != symDivide || b.long != 0):
		return long(apply(op, a.long, b.long))
	}
	return double(apply(op, a.double, b.double))
}

func apply[T int64 | float64](op symbol, a, b T) T {
	switch op {
	case symPlus:
		return a + b
	case symMinus:
		return a - b
	case symTimes:
		return a * b
	default:
		return a / b
	}
}

func negate(v value) value { return calculate(symTimes, long(-1), v) }
