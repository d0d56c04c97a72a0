package jwtclaims

import "regexp"

// Shape is a regular expression for the start of a JWT: two base64url parts, of which the first starts as
// a JSON object does, and a dot.
const Shape = `(\be[wy]|eyJ)[\w-]+\.[\w-]+\.`

var shape = regexp.MustCompile(Shape)

// ContainsJWT reports whether Shape matches anywhere in the text.
func ContainsJWT(text string) bool { return shape.MatchString(text) }
