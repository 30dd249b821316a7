package jetstream

// LogName is the reverse of StreamName.
func LogName(stream string) string { return fromStreamName.Replace(stream) }
