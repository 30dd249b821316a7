# The service runs every *.hcl file in this folder, as one configuration. After a change:
#
#   flowd validate /etc/flowd && systemctl reload flowd
#
# Secrets belong in /etc/default/flowd, and what flows write belongs below /var/lib/flowd.
# The manual and examples are in /usr/share/doc/flowd.

# `flowd describe flowd` lists the daemon's settings.
# flowd {
#   probes     = ":7071"
#   log_format = "json"
# }
