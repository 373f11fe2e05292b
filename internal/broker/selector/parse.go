package selector

import (
	"strings"
	"unicode/utf8"
)

// A parser is a recursive-descent parser for this grammar, with a method for each rule:
//
//	selector    = [ disjunction ]
//	disjunction = conjunction { OR conjunction }
//	conjunction = negation { AND negation }
//	negation    = NOT negation | predicate
//	predicate   = sum [ comparison sum | IS [NOT] NULL | [NOT] ( between | in | like ) ]
//	between     = BETWEEN sum AND sum
//	in          = IN "(" string { "," string } ")"
//	like        = LIKE string [ ESCAPE string ]
//	sum         = product { ( "+" | "-" ) product }
//	product     = signed { ( "*" | "/" ) signed }
//	signed      = ( "+" | "-" ) signed | primary
//	primary     = name | string | number | TRUE | FALSE | "(" disjunction ")"
//
// After an error the methods still return nodes, which Compile discards.
type parser struct {
	scanner
	depth int
}

// An operand is a parsed expression and its offset in the text, for errors about its type.
type operand struct {
	*node
	offset int
}

const (
	needCondition = "compare it with something, as in speed > 80"
	needOrdered   = "only numbers have an order, so use =, <>, IN or LIKE"
	needNumeric   = "arithmetic takes only numbers and names"
)

// selector returns nil if the text is blank.
func (p *parser) selector() *node {
	p.start()
	if p.tok.symbol == symEnd {
		return nil
	}
	root := p.operand(p.disjunction)
	switch p.tok.symbol {
	case symEnd:
	case symClose:
		p.failHere("this ) closes nothing; remove it or add a (")
	default:
		p.expected("an operator, such as =, AND or OR, or the end")
	}
	return p.require(root, classCondition, needCondition)
}

func (p *parser) disjunction() *node { return p.logic(formOr, symOr, p.conjunction) }
func (p *parser) conjunction() *node { return p.logic(formAnd, symAnd, p.negation) }

func (p *parser) logic(f form, op symbol, rule func() *node) *node {
	first := p.operand(rule)
	if p.tok.symbol != op {
		return first.node
	}
	chain := combine(f, p.require(first, classCondition, needCondition))
	for p.accept(op) {
		chain.args = append(chain.args, p.require(p.operand(rule), classCondition, needCondition))
	}
	return chain
}

func (p *parser) negation() *node {
	if p.tok.symbol != symNot {
		return p.predicate()
	}
	return combine(formNot, p.require(p.nested(p.next(), p.negation), classCondition, needCondition))
}

func (p *parser) predicate() *node {
	left := p.operand(p.sum)
	negated := p.accept(symNot)
	var n *node
	switch {
	case p.accept(symBetween):
		n = p.between(left, negated)
	case p.accept(symIn):
		n = negatedIf(negated, p.in(left))
	case p.accept(symLike):
		n = negatedIf(negated, p.like(left))
	case negated:
		p.expected("BETWEEN, IN or LIKE after NOT (the other negations are <> and IS NOT NULL)")
		return left.node
	case p.accept(symIs):
		n = negatedIf(p.accept(symNot), combine(formIsNull, left.node))
		p.expect(symNull, "NULL, as IS takes nothing else (compare values with = or <>)")
	case p.tok.symbol.isComparison():
		n = p.comparison(left)
	default:
		return left.node
	}
	if p.tok.symbol.isComparison() {
		p.failHere("comparisons do not chain; join them with AND, or use BETWEEN")
	}
	return n
}

func (p *parser) comparison(left operand) *node {
	op := p.next().symbol
	right := p.operand(p.sum)
	if op != symEqual && op != symUnequal {
		p.require(left, classNumber, needOrdered)
		p.require(right, classNumber, needOrdered)
	}
	return binary(formCompare, left.node, op, right.node)
}

// between builds the comparisons by which the specification defines BETWEEN. NOT BETWEEN is not simply
// the negation of BETWEEN, because both are false for a string.
func (p *parser) between(left operand, negated bool) *node {
	x := p.require(left, classNumber, needOrdered)
	low := p.require(p.operand(p.sum), classNumber, needOrdered)
	p.expect(symAnd, "AND between the bounds, as in BETWEEN 1 AND 9")
	high := p.require(p.operand(p.sum), classNumber, needOrdered)
	if negated {
		return combine(formOr, binary(formCompare, x, symLess, low), binary(formCompare, x, symGreater, high))
	}
	return combine(formAnd, binary(formCompare, x, symGreaterOrEqual, low), binary(formCompare, x, symLessOrEqual, high))
}

func (p *parser) in(left operand) *node {
	n := combine(formIn, p.require(left, classAny, "IN tests a name, as in depot IN ('north', 'south')"))
	n.set = map[string]bool{}
	p.expect(symOpen, "a list in parentheses, as in IN ('a', 'b')")
	for more := true; more; more = p.accept(symComma) {
		if p.tok.symbol == symNumber {
			p.failHere("IN lists only strings; test numbers with = and OR, or with BETWEEN")
		}
		n.set[p.stringLiteral("a string in single quotes")] = true
	}
	p.expect(symClose, "a comma or the ) that ends the list")
	return n
}

func (p *parser) like(left operand) *node {
	n := combine(formLike, p.require(left, classString, "LIKE tests a name, as in plate LIKE 'AB%'"))
	text := p.stringLiteral("a pattern in single quotes, as in LIKE 'AB%'")
	escape := ""
	if p.accept(symEscape) {
		offset := p.tok.offset
		escape = p.stringLiteral("a character in single quotes, as in ESCAPE '!'")
		if count := utf8.RuneCountInString(escape); count != 1 {
			p.fail(offset, "ESCAPE has %d characters; give it exactly one, as in ESCAPE '!'", count)
		}
	}
	n.pattern = compilePattern(text, escape)
	return n
}

func (p *parser) sum() *node     { return p.arithmetic(symPlus, symMinus, p.product) }
func (p *parser) product() *node { return p.arithmetic(symTimes, symDivide, p.signed) }

func (p *parser) arithmetic(op, inverse symbol, rule func() *node) *node {
	first := p.operand(rule)
	if p.tok.symbol != op && p.tok.symbol != inverse {
		return first.node
	}
	chain := combine(formArithmetic, p.require(first, classNumber, needNumeric))
	for p.tok.symbol == op || p.tok.symbol == inverse {
		chain.ops = append(chain.ops, p.next().symbol)
		chain.args = append(chain.args, p.require(p.operand(rule), classNumber, needNumeric))
	}
	return chain
}

func (p *parser) signed() *node {
	if p.tok.symbol != symPlus && p.tok.symbol != symMinus {
		return p.primary()
	}
	sign := p.next()
	if p.tok.symbol == symNumber {
		return p.number(sign.symbol == symMinus)
	}
	factor := long(1)
	if sign.symbol == symMinus {
		factor = long(-1)
	}
	return binary(formArithmetic, constant(factor), symTimes, p.require(p.nested(sign, p.signed), classNumber, needNumeric))
}

func (p *parser) primary() *node {
	switch sym := p.tok.symbol; {
	case sym == symName:
		name := p.next()
		if p.tok.symbol == symOpen {
			p.fail(name.offset, "%s is followed by (, but selectors have no functions; use an operator, such as AND, IN or LIKE",
				quote(name.text))
		}
		return &node{form: formName, name: name.text}
	case sym == symString:
		return constant(valueOf(p.next().unquoted()))
	case sym == symNumber:
		return p.number(false)
	case sym == symTrue || sym == symFalse:
		return constant(valueOf(p.next().symbol == symTrue))
	case sym == symOpen:
		inner := p.nested(p.next(), p.disjunction)
		p.expect(symClose, "an operator or a closing )")
		return inner.node
	case sym == symNull:
		p.failHere("NULL is not a value; test for it with IS NULL or IS NOT NULL")
	case sym == symNot:
		p.failHere("NOT cannot follow this operator; put it and its condition in parentheses")
	case sym.isKeyword():
		p.failHere("%s is a reserved word; put a name or a value here", strings.ToUpper(p.tok.text))
	default:
		p.expected("a name or a value")
	}
	return constant(value{})
}

func (p *parser) number(negative bool) *node {
	v, err := parseNumber(p.tok.text, negative)
	if err != nil {
		p.failHere("%v", err)
	}
	p.next()
	return constant(v)
}

func (p *parser) stringLiteral(what string) string {
	if p.tok.symbol != symString {
		p.expected(what)
		return ""
	}
	return p.next().unquoted()
}

func (p *parser) operand(rule func() *node) operand {
	offset := p.tok.offset
	return operand{node: rule(), offset: offset}
}

// nested parses a rule one level deeper, after an opening parenthesis, a NOT or a sign. All recursion
// passes through here, so MaxDepth bounds the stack of both the parser and Match.
func (p *parser) nested(opener token, rule func() *node) operand {
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > MaxDepth {
		p.fail(opener.offset, "parentheses, NOT and signs nest deeper than the limit of %d; flatten the selector", MaxDepth)
	}
	return p.operand(rule)
}

// require refuses an operand that can never be of the wanted class. It accepts a name, whose type is not known until Match.
func (p *parser) require(o operand, want class, remedy string) *node {
	if got := o.class(); got != want && got != classAny {
		p.fail(o.offset, "found %s where %s belongs; %s", got, want, remedy)
	}
	return o.node
}

func (p *parser) expect(sym symbol, what string) {
	if !p.accept(sym) {
		p.expected(what)
	}
}

func (p *parser) expected(what string) {
	if p.tok.symbol == symEnd {
		p.failHere("the selector ends too soon; add %s", what)
		return
	}
	p.failHere("unexpected %s; expected %s", quote(p.tok.text), what)
}
