package pdf

import "math"

type point struct{ x, y float64 }

// matrix is a transformation as PDF writes it: a b c d e f.
type matrix [6]float64

var identity = matrix{1, 0, 0, 1, 0, 0}

func translation(x, y float64) matrix { return matrix{1, 0, 0, 1, x, y} }

// then returns the transformation that applies m, and then n.
func (m matrix) then(n matrix) matrix {
	return matrix{
		m[0]*n[0] + m[1]*n[2], m[0]*n[1] + m[1]*n[3],
		m[2]*n[0] + m[3]*n[2], m[2]*n[1] + m[3]*n[3],
		m[4]*n[0] + m[5]*n[2] + n[4], m[4]*n[1] + m[5]*n[3] + n[5],
	}
}

func (m matrix) apply(x, y float64) point {
	return point{x: x*m[0] + y*m[2] + m[4], y: x*m[1] + y*m[3] + m[5]}
}

// area is that of a unit square after the transformation.
func (m matrix) area() float64 { return math.Abs(m[0]*m[3] - m[1]*m[2]) }

// upright returns the transformation from the page to where text at an angle, in degrees,
// runs to the right and its lines go down. All of the layout is worked out there.
func upright(angle int) matrix {
	sin, cos := math.Sincos(float64(angle) * math.Pi / 180)
	return matrix{cos, sin, sin, -cos, 0, 0}
}

// box is a rectangle. Its top is the lesser y.
type box struct{ left, top, right, bottom float64 }

func boxOf(a, b point) box {
	return box{left: min(a.x, b.x), top: min(a.y, b.y), right: max(a.x, b.x), bottom: max(a.y, b.y)}
}

func (b box) width() float64  { return b.right - b.left }
func (b box) height() float64 { return b.bottom - b.top }
func (b box) area() float64   { return b.width() * b.height() }
func (b box) centre() float64 { return (b.left + b.right) / 2 }

func (b box) union(o box) box {
	return box{left: min(b.left, o.left), top: min(b.top, o.top), right: max(b.right, o.right), bottom: max(b.bottom, o.bottom)}
}

// transformed returns the box around the transformed corners.
func (b box) transformed(m matrix) box {
	return boxOf(m.apply(b.left, b.top), m.apply(b.right, b.bottom)).union(boxOf(m.apply(b.left, b.bottom), m.apply(b.right, b.top)))
}

// sharedWidth is the width that two boxes have in common, or less than 0 by the gap between them.
func (b box) sharedWidth(o box) float64  { return min(b.right, o.right) - max(b.left, o.left) }
func (b box) sharedHeight(o box) float64 { return min(b.bottom, o.bottom) - max(b.top, o.top) }

func near(a, b, tolerance float64) bool { return math.Abs(a-b) <= tolerance }
