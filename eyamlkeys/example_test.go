package eyamlkeys_test

import (
	"context"
	"fmt"
	"log"

	"github.com/latchkey/latchkey/eyamlkeys"
)

func Example() {
	key, err := eyamlkeys.GenerateKey()
	if err != nil {
		log.Fatal(err)
	}
	// The Puppet server gets key.PrivateKeyPEM() and certificate.PEM().
	certificate := key.Certificate()
	value, err := certificate.Encrypt([]byte("hunter2"))
	if err != nil {
		log.Fatal(err)
	}
	secret, err := key.Decrypt(value)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(certificate.Identity())
	fmt.Printf("%.14s… holds %s\n", value, secret)
	// Output:
	// empty issuer, serial 1
	// ENC[PKCS7,MIIB… holds hunter2
}

func ExampleSetSecret() {
	key := oldKey // from ParseKey
	document := []byte("db::user: app # not secret\n")
	for range 2 {
		out, changed, err := eyamlkeys.SetSecret(document, "db::password", []byte("hunter2"), eyamlkeys.SetOptions{Key: key})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("changed:", changed)
		document = out
	}
	plain, _, err := eyamlkeys.DecryptDocument(context.Background(), document, eyamlkeys.DecryptOptions{Keys: []*eyamlkeys.Key{key}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", plain)
	// Output:
	// changed: true
	// changed: false
	// db::user: app # not secret
	// db::password: "hunter2"
}

func ExampleRotate() {
	document := []byte("db::password: " + encrypt(oldKey, "hunter2") + "\napi::token: ENC[GPG,hQEMA0x1]\n")
	out, report, err := eyamlkeys.Rotate(context.Background(), document, eyamlkeys.RotateOptions{
		From: []*eyamlkeys.Key{oldKey, newKey}, // with the new key, a rerun changes nothing
		To:   newKey.Certificate(),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("rotated:", len(report.Changed), "same size:", len(out) == len(document))
	for _, token := range report.Skipped {
		fmt.Printf("skipped: line %d, %s, %s\n", token.Line, token.Name, token.Scheme)
	}
	// Output:
	// rotated: 1 same size: true
	// skipped: line 2, api::token, GPG
}

func ExampleCertificate_EncryptWith() {
	key, state := oldKey, "" // state is what a Terraform resource stored last time
	for _, secret := range []string{"hunter2", "hunter2", "hunter3"} {
		value, err := key.Certificate().EncryptWith([]byte(secret), eyamlkeys.EncryptOptions{Existing: state, Key: key, Verbatim: true})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("changed:", value != state)
		state = value
	}
	// Output:
	// changed: true
	// changed: false
	// changed: true
}
