output "certificate" {
  value = provider::latchkey::eyaml_certificate(file("private_key.pkcs7.pem"))
}
