package config

import "strings"

// Suggest asks whether the nearest of the known words was meant or, if none
// is near, returns otherwise.
func Suggest(word string, known []string, otherwise string) string {
	if meant := nearest(word, known); meant != "" {
		return "did you mean " + meant + "?"
	}
	// The word may be right and its section wrong.
	last := word[strings.LastIndexByte(word, '.')+1:]
	for _, k := range known {
		if k == last || strings.HasSuffix(k, "."+strings.TrimPrefix(last, "--")) {
			return "did you mean " + k + "?"
		}
	}
	return otherwise
}

// nearest returns the known word within a slip or two of word, if there is one.
func nearest(word string, known []string) string {
	best, least := "", min(2, len(strings.TrimPrefix(word, variablePrefix))/4)+1
	for _, k := range known {
		if d := distance(word, k); d < least {
			best, least = k, d
		}
	}
	return best
}

// distance counts the bytes to insert, delete, replace or swap to turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], 1+d[i-2][j-2])
				}
			}
		}
	}
	return d[len(a)][len(b)]
}
