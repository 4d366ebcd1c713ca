#!/bin/bash
# Makes a certificate authority, and stores for two users and each host. Usage: certificates.sh PASSWORD HOST...
set -euo pipefail
password=$1
mkdir /var/lib/certificates
cd /var/lib/certificates

# Both tools chatter on standard error when all is well.
quietly() {
    "$@" >log 2>&1 </dev/null || { cat log >&2 && exit 1; }
}

keystore() {
    quietly keytool -J-XX:TieredStopAtLevel=1 -noprompt "$@"
}

quietly openssl req -x509 -newkey rsa:2048 -noenc -days 365 -subj '/CN=kmend lab' -keyout ca.key -out ca.pem
keystore -importcert -file ca.pem -keystore ca.p12 -storetype PKCS12 -storepass "$password"
keystore -importcert -file ca.pem -keystore ca.jks -storetype JKS -storepass "$password"

for subject in admin limited "${@:2}"; do
    quietly openssl req -x509 -CA ca.pem -CAkey ca.key -newkey rsa:2048 -noenc -days 365 -subj "/CN=$subject" \
        -addext "subjectAltName=DNS:$subject" -addext basicConstraints=critical,CA:FALSE \
        -addext extendedKeyUsage=serverAuth,clientAuth -keyout "$subject.key" -out "$subject.crt"
    cat "$subject.key" "$subject.crt" >"$subject.pem"
    quietly openssl pkcs12 -export -in "$subject.pem" -name "$subject" -passout "pass:$password" -out "$subject.p12"
done

for user in admin limited; do
    keystore -importkeystore -srckeystore $user.p12 -srcstorepass "$password" \
        -destkeystore $user.jks -deststoretype JKS -deststorepass "$password"
done
