#!/bin/sh
# How the fixtures were made, with eyaml 3.3.0 and OpenSSL 3.0. Their keys protect nothing.
# They stand for what users have stored, so add to them and never make them again.
set -eu
eyaml createkeys --pkcs7-private-key old.key --pkcs7-public-key old.crt
openssl req -x509 -newkey rsa:2048 -batch -nodes -keyout new.key -out new.crt
openssl genrsa -out small.key 1024
openssl genrsa -out tiny.key 512
openssl req -new -key old.key -batch -out request.pem
openssl req -x509 -key old.key -subj / -set_serial -5 -out negative.crt
openssl pkey -in old.key -pubout -out public.pem
openssl rsa -in old.key -RSAPublicKey_out -out public-pkcs1.pem
openssl pkey -in old.key -out old-pkcs8.key
openssl pkey -in small.key -aes256 -passout pass:fixture -out encrypted.key
openssl rsa -in small.key -traditional -aes256 -passout pass:fixture -out encrypted-pkcs1.key
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -batch -nodes -keyout ec.key -out ec.crt
openssl genpkey -algorithm ed25519 -out ed25519.key
ssh-keygen -q -t rsa -b 1024 -N '' -C '' -f openssh.key

secret='correct horse battery staple'
value() { # NAME OPENSSL-CMS-ARGUMENTS...
  name=$1; shift
  echo "$name ENC[PKCS7,$(printf %s "$secret" |
    openssl cms -encrypt -provider legacy -provider default -binary -outform DER "$@" | base64 -w0)]"
}
openssl req -x509 -key new.key -subj / -set_serial 1 -out twin.crt
{
  echo "eyaml $(eyaml encrypt -o string -s "$secret" --pkcs7-public-key old.crt)"
  value aes128 -aes128 old.crt
  value aes192 -aes192 old.crt
  value 3des -des3 old.crt
  value des -des old.crt
  value streamed -aes256 -stream old.crt
  value negative -aes256 negative.crt
  value named -aes256 new.crt
  value twins -aes256 old.crt twin.crt
  value two -aes256 old.crt new.crt
  value keyid -aes256 -keyid new.crt
  value oaep -aes256 -recip old.crt -keyopt rsa_padding_mode:oaep
  value gcm -aes-256-gcm old.crt
  value camellia -camellia256 old.crt
} >values.txt
rm twin.crt
