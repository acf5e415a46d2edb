// Package comparison tests and times the adapter beside Flux's own gogit client,
// on repositories that the git program serves. It is apart from the adapter's other
// tests because importing gogit changes go-git for the whole process.
package comparison
