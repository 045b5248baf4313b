#include "server/access/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/access/secret_file.h"

namespace recmeter::server {
namespace {

constexpr const char* kNoCertificate = "it holds no PEM certificate";

// Gives the objects of a PEM text one after another, and null where there is no more of that kind.
class PemReader {
 public:
  explicit PemReader(const std::string& text)
      : source_(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free) {}

  std::unique_ptr<X509, decltype(&X509_free)> NextCertificate() {
    return {PEM_read_bio_X509(source_.get(), nullptr, NoPassphrase, nullptr), X509_free};
  }

  std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> NextKey() {
    return {PEM_read_bio_PrivateKey(source_.get(), nullptr, NoPassphrase, nullptr), EVP_PKEY_free};
  }

 private:
  // Without a callback, OpenSSL would ask for a passphrase on the terminal.
  static int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*state*/) { return -1; }

  std::unique_ptr<BIO, decltype(&BIO_free)> source_;
};

absl::Status CheckIdentity(const SecretFile& chain, const SecretFile& key) {
  const auto certificate = PemReader(chain.text).NextCertificate();
  if (!certificate) return chain.Error(kNoCertificate);
  if (X509_cmp_current_time(X509_get0_notAfter(certificate.get())) < 0) return chain.Error("it has expired");
  const auto private_key = PemReader(key.text).NextKey();
  if (!private_key) return key.Error("it holds no PEM private key without a passphrase");
  if (X509_check_private_key(certificate.get(), private_key.get()) != 1) {
    return key.Error("it is not the key of " + chain.label);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<TlsFiles>> TlsFiles::Read(const AccessOptions& options) {
  if ((options.tls_cert_file + options.tls_key_file + options.tls_client_ca_file).empty()) {
    return std::optional<TlsFiles>();
  }
  RECMETER_ASSIGN_OR_RETURN(const SecretFile chain, SecretFile::Read("--tls-cert", options.tls_cert_file));
  RECMETER_ASSIGN_OR_RETURN(const SecretFile key, SecretFile::Read("--tls-key", options.tls_key_file));
  RECMETER_RETURN_IF_ERROR(CheckIdentity(chain, key));
  TlsFiles files{.chain = chain.text, .key = key.text};
  if (!options.tls_client_ca_file.empty()) {
    RECMETER_ASSIGN_OR_RETURN(const SecretFile roots, SecretFile::Read("--tls-client-ca", options.tls_client_ca_file));
    if (!PemReader(roots.text).NextCertificate()) return roots.Error(kNoCertificate);
    files.client_roots = roots.text;
  }
  return std::optional(std::move(files));
}

absl::StatusOr<TlsContext> CreateTlsContext(const TlsFiles& files) {
  ERR_clear_error();
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  PemReader chain(files.chain);
  bool usable = context && SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) == 1 &&
                SSL_CTX_use_certificate(context.get(), chain.NextCertificate().get()) == 1 &&
                SSL_CTX_use_PrivateKey(context.get(), PemReader(files.key).NextKey().get()) == 1;
  while (usable) {
    const auto issuer = chain.NextCertificate();
    if (!issuer) break;
    usable = SSL_CTX_add1_chain_cert(context.get(), issuer.get()) == 1;
  }
  const char* const cause = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  if (!usable) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot serve metrics with --tls-cert: ", cause != nullptr ? cause : "OpenSSL refuses it"));
  }
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return context;
}

}  // namespace recmeter::server
