// Package seal encrypts under a secret that only a browser holds, so that Perch
// can store or hand out a value that it cannot read until the browser is back.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
)

// Under returns the cipher for one purpose and secret, which must be too random
// to guess. It makes its own nonces: pass nil for them.
func Under(purpose, secret string) cipher.AEAD {
	key := sha256.Sum256([]byte(purpose + ":" + secret))
	block, _ := aes.NewCipher(key[:])              // fails only for a key of another size
	aead, _ := cipher.NewGCMWithRandomNonce(block) // fails only for a cipher other than AES
	return aead
}
