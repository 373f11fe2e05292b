package config

import "strings"

// Suggest returns the remedy for an unknown key or flag. That is "did you mean X?" if a known word X
// is similar to word. If none is, it returns the argument otherwise.
func Suggest(word string, known []string, otherwise string) string {
	if meant := nearest(word, known); meant != "" {
		return "did you mean " + meant + "?"
	}
	// The last part of the key may be right, and only its section wrong.
	last := word[strings.LastIndexByte(word, '.')+1:]
	for _, k := range known {
		if k == last || strings.HasSuffix(k, "."+strings.TrimPrefix(last, "--")) {
			return "did you mean " + k + "?"
		}
	}
	return otherwise
}

// nearest returns the known word that is closest to word, or "" if none is close. It allows
// one typing mistake for every four characters, and two at most.
func nearest(word string, known []string) string {
	allowed := min(2, len(strings.TrimPrefix(word, variablePrefix))/4)
	best, least := "", allowed+1
	for _, k := range known {
		if d := editDistance(word, k); d < least {
			best, least = k, d
		}
	}
	return best
}

// editDistance counts the bytes to insert, delete, replace or swap to turn a into b.
func editDistance(a, b string) int {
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
