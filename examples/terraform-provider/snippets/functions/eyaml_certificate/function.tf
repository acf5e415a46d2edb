output "certificate" {
  value = provider::latchkey::eyaml_certificate(file("private_key.pkcs7.pem"))
}

# With the identity that your encrypted values name.
output "existing_certificate" {
  value = provider::latchkey::eyaml_certificate(file("private_key.pkcs7.pem"), file("common.eyaml"))
}
