package object

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/md5"
	"crypto/rc4"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/binary"
	"slices"

	"perch/shared/knowledge/extract"
)

// crypt decrypts a file that opens with no password. Such a file is encrypted
// only to carry its author's wishes about printing and editing.
type crypt struct {
	key []byte
	// The methods are "V2" (RC4), "AESV2" and "AESV3". Any other leaves data as it is.
	streams, strings Name
}

// padding stands for the empty password.
const padding = "\x28\xbf\x4e\x5e\x4e\x75\x8a\x41\x64\x00\x4e\x56\xff\xfa\x01\x08\x2e\x2e\x00\xb6\xd0\x68\x3e\x80\x2f\x0c\xa9\xfe\x64\x53\x69\x7a"

func (f *File) unlock() error {
	settings := f.Dict(f.Trailer["Encrypt"])
	if settings == nil {
		return nil
	}
	c := &crypt{streams: "V2", strings: "V2"}
	if f.Int(settings["V"]) >= 4 {
		method := func(filter Object) Name { return f.Name(f.Dict(f.Dict(settings["CF"])[f.Name(filter)])["CFM"]) }
		c.streams, c.strings = method(settings["StmF"]), method(settings["StrF"])
	}
	switch revision := f.Int(settings["R"]); {
	case f.Name(settings["Filter"]) != "Standard":
	case revision >= 5:
		c.key = f.sha2Key(settings, revision)
	default:
		c.key = f.md5Key(settings, revision)
	}
	if c.key == nil {
		return extract.Refuse(extract.Encrypted, "the PDF is encrypted, and needs a password or a certificate: save a copy without one")
	}
	f.crypt = c
	clear(f.loaded)
	clear(f.packs)
	return nil
}

// md5Key returns the key of revisions 2 to 4, or nil if the password is not empty.
func (f *File) md5Key(settings Dict, revision int) []byte {
	length := min(max(f.Int(settings["Length"])/8, 5), md5.Size)
	if f.Int(settings["V"]) == 4 {
		length = md5.Size
	}
	var fileID string
	if ids := f.Array(f.Trailer["ID"]); len(ids) > 0 {
		fileID = f.Bytes(ids[0])
	}
	owner := f.Bytes(settings["O"])
	input := binary.LittleEndian.AppendUint32([]byte(padding+owner[:min(len(owner), 32)]), uint32(f.Int(settings["P"])))
	input = append(input, fileID...)
	if encrypted, said := f.Resolve(settings["EncryptMetadata"]).(bool); revision == 4 && said && !encrypted {
		input = append(input, 0xff, 0xff, 0xff, 0xff)
	}
	sum := md5.Sum(input)
	if revision < 3 {
		if bytes.HasPrefix([]byte(f.Bytes(settings["U"])), applyRC4(sum[:5], []byte(padding))) {
			return sum[:5]
		}
		return nil
	}
	for range 50 {
		sum = md5.Sum(sum[:length])
	}
	seed := md5.Sum([]byte(padding + fileID))
	proof := seed[:]
	for round := range byte(20) {
		key := slices.Clone(sum[:length])
		for i := range key {
			key[i] ^= round
		}
		proof = applyRC4(key, proof)
	}
	if bytes.HasPrefix([]byte(f.Bytes(settings["U"])), proof) {
		return sum[:length]
	}
	return nil
}

// sha2Key returns the key of revisions 5 and 6, or nil if the password is not empty.
func (f *File) sha2Key(settings Dict, revision int) []byte {
	user, wrapped := []byte(f.Bytes(settings["U"])), []byte(f.Bytes(settings["UE"]))
	if len(user) < 48 || len(wrapped) < 32 || !bytes.Equal(hashEmptyPassword(user[32:40], revision), user[:32]) {
		return nil
	}
	key := make([]byte, 32)
	cipher.NewCBCDecrypter(newAES(hashEmptyPassword(user[40:48], revision)), make([]byte, aes.BlockSize)).CryptBlocks(key, wrapped[:32])
	return key
}

func hashEmptyPassword(salt []byte, revision int) []byte {
	first := sha256.Sum256(salt)
	hash := first[:]
	for round := 1; revision > 5; round++ {
		mixed := bytes.Repeat(hash, 64)
		cipher.NewCBCEncrypter(newAES(hash[:16]), hash[16:32]).CryptBlocks(mixed, mixed)
		sum := 0
		for _, b := range mixed[:16] {
			sum += int(b)
		}
		next := sha256.New()
		switch sum % 3 {
		case 1:
			next = sha512.New384()
		case 2:
			next = sha512.New()
		}
		next.Write(mixed)
		hash = next.Sum(nil)
		if round >= 64 && int(mixed[len(mixed)-1]) <= round-32 {
			break
		}
	}
	return hash[:32]
}

func newAES(key []byte) cipher.Block {
	block, _ := aes.NewCipher(key) // every caller gives 16 or 32 bytes
	return block
}

func applyRC4(key, data []byte) []byte {
	stream, _ := rc4.NewCipher(key) // every caller gives 5 to 16 bytes
	result := make([]byte, len(data))
	stream.XORKeyStream(result, data)
	return result
}

func (c *crypt) decrypt(method Name, of id, data []byte) []byte {
	salted := append(slices.Clone(c.key), byte(of.number), byte(of.number>>8), byte(of.number>>16), byte(of.generation), byte(of.generation>>8))
	switch {
	case method == "V2":
		key := md5.Sum(salted)
		return applyRC4(key[:min(len(salted), md5.Size)], data)
	case method == "AESV2":
		key := md5.Sum(append(salted, "sAlT"...))
		return decryptAES(key[:], data)
	case method == "AESV3" && len(c.key) == 32:
		return decryptAES(c.key, data)
	}
	return data
}

func decryptAES(key, data []byte) []byte {
	if len(data) < 2*aes.BlockSize {
		return nil
	}
	plain := make([]byte, (len(data)/aes.BlockSize-1)*aes.BlockSize)
	cipher.NewCBCDecrypter(newAES(key), data[:aes.BlockSize]).CryptBlocks(plain, data[aes.BlockSize:][:len(plain)])
	if padded := int(plain[len(plain)-1]); padded <= aes.BlockSize {
		return plain[:len(plain)-padded]
	}
	return plain
}
