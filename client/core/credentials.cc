#include "client/core/credentials.h"

#include <openssl/pem.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <memory>
#include <string_view>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

using Certificate = std::unique_ptr<X509, void (*)(X509*)>;
using Buffer = std::unique_ptr<BIO, int (*)(BIO*)>;

absl::Status Unusable(const char* what, const std::string& path, const std::string& cause) {
  return absl::InvalidArgumentError(absl::StrFormat("cannot use the %s file %s: %s", what, Quoted(path), cause));
}

absl::StatusOr<std::string> ReadFile(const char* what, const std::string& path) {
  constexpr std::streamsize kMostBytes = 4 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text(kMostBytes, '\0');
  if (file.read(text.data(), kMostBytes)) return Unusable(what, path, "it is 4 MiB or larger");
  if (!file.eof()) return Unusable(what, path, std::generic_category().message(errno));
  return text.substr(0, file.gcount());
}

Buffer BufferOf(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// Keeps OpenSSL from asking on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

// Puts the file in `text` and returns its first certificate.
absl::StatusOr<Certificate> ReadCertificates(const char* what, const std::string& path, std::string& text) {
  CLIENT_ASSIGN_OR_RETURN(read, ReadFile(what, path));
  text = read;
  Certificate first(PEM_read_bio_X509(BufferOf(text).get(), nullptr, NoPassphrase, nullptr), X509_free);
  if (!first) return Unusable(what, path, "it holds no PEM certificate");
  return first;
}

absl::Status ReadIdentity(const ConnectionOptions& options, Credentials& tls) {
  if (options.tls_cert_file.empty() || options.tls_key_file.empty()) {
    return absl::InvalidArgumentError("a TLS client certificate and its key go together; give both files");
  }
  CLIENT_ASSIGN_OR_RETURN(certificate, ReadCertificates("TLS certificate", options.tls_cert_file, tls.certificates));
  CLIENT_ASSIGN_OR_RETURN(text, ReadFile("TLS key", options.tls_key_file));
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
      PEM_read_bio_PrivateKey(BufferOf(text).get(), nullptr, NoPassphrase, nullptr), EVP_PKEY_free);
  if (!key) return Unusable("TLS key", options.tls_key_file, "it holds no PEM private key without a passphrase");
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return Unusable("TLS key", options.tls_key_file, "it is not the key of " + Quoted(options.tls_cert_file));
  }
  tls.key = text;
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadToken(const ConnectionOptions& options) {
  std::string token = options.token;
  const bool from_file = token.empty() && !options.token_file.empty();
  if (from_file) {
    // A path that leads nowhere may be a token, given by mistake.
    if (access(options.token_file.c_str(), F_OK) != 0) {
      return absl::InvalidArgumentError("cannot use the token file: " + std::generic_category().message(errno));
    }
    CLIENT_ASSIGN_OR_RETURN(text, ReadFile("token", options.token_file));
    token = text;
  }
  absl::StripAsciiWhitespace(&token);
  const bool fits = token.size() <= 1024 && std::ranges::all_of(token, absl::ascii_isgraph);
  const std::string rule = "one word of at most 1024 printable ASCII characters";
  if (from_file && (token.empty() || !fits)) {
    return Unusable("token", options.token_file, "it must hold the token alone, " + rule);
  }
  if (!fits) return absl::InvalidArgumentError("the token must be " + rule);
  return token;
}

}  // namespace

absl::StatusOr<Credentials> LoadCredentials(const ConnectionOptions& options) {
  CLIENT_ASSIGN_OR_RETURN(token, ReadToken(options));
  const bool has_identity = !options.tls_cert_file.empty() || !options.tls_key_file.empty();
  if (!options.tls && options.tls_ca_file.empty() && !has_identity) {
    return Credentials{.token = token};
  }
  Credentials tls{.token = token, .tls = true};
  if (!options.tls_ca_file.empty()) {
    CLIENT_RETURN_IF_ERROR(ReadCertificates("TLS CA", options.tls_ca_file, tls.roots).status());
  }
  if (has_identity) {
    CLIENT_RETURN_IF_ERROR(ReadIdentity(options, tls));
  }
  return tls;
}

ConnectionOptions ConnectionOptions::FromEnvironment() {
  const std::string tls = absl::AsciiStrToLower(Variable("RECMETER_TLS"));
  ConnectionOptions options{.token = Variable("RECMETER_TOKEN"),
                            .token_file = Variable("RECMETER_TOKEN_FILE"),
                            // A value that is not understood must not mean plain text.
                            .tls = !tls.empty() && tls != "0" && tls != "false" && tls != "no" && tls != "off",
                            .tls_ca_file = Variable("RECMETER_TLS_CA"),
                            .tls_cert_file = Variable("RECMETER_TLS_CERT"),
                            .tls_key_file = Variable("RECMETER_TLS_KEY")};
  if (const std::string server = Variable("RECMETER_SERVER"); !server.empty()) options.address = server;
  return options;
}

}  // namespace recmeter::client
