#include "server/access/access.h"
#include "server/access/grpc_status.h"

#include <grpc/grpc_security.h>
#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/security/server_credentials.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "server/base/log.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

// Not Watch, with which anybody could hold streams.
constexpr std::string_view kOpenMethod = "/grpc.health.v1.Health/Check";

// Any method that is not listed needs a read-write token.
constexpr auto kReadingMethods = std::to_array<std::string_view>({
    "/recmeter.v1.RecmeterService/ListRuns",
    "/recmeter.v1.RecmeterService/DescribeRun",
    "/recmeter.v1.RecmeterService/GetSnapshot",
    "/recmeter.v1.RecmeterService/WatchSnapshots",
    "/recmeter.v1.RecmeterService/GetEvaluation",
    "/recmeter.v1.RecmeterService/GetHistory",
    "/recmeter.v1.RecmeterService/ListMetrics",
    "/recmeter.v1.RecmeterService/GetCurves",
    "/recmeter.v1.RecmeterService/CompareTasks",
    "/recmeter.v1.RecmeterService/ExplainChange",
    "/recmeter.v1.RecmeterService/ListEvaluations",
    "/recmeter.v1.RecmeterService/CompareEvaluations",
    "/grpc.health.v1.Health/Watch",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
});

class TokenCheck final : public grpc::AuthMetadataProcessor {
 public:
  explicit TokenCheck(std::shared_ptr<Gate> gate) : gate_(std::move(gate)) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& headers, grpc::AuthContext* /*context*/, OutputMetadata* /*consumed*/,
                       OutputMetadata* /*response*/) override {
    const std::string_view method = Header(headers, ":path");
    if (method == kOpenMethod) return grpc::Status::OK;
    const bool reads = std::ranges::find(kReadingMethods, method) != kReadingMethods.end();
    const absl::Status status = gate_->Admit(Header(headers, "authorization"), reads ? Right::kRead : Right::kWrite);
    return ToGrpc(status);
  }

 private:
  static std::string_view Header(const InputMetadata& headers, const char* name) {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : std::string_view(found->second.data(), found->second.size());
  }

  const std::shared_ptr<Gate> gate_;
};

// Gives a TokenCheck to gRPC's C interface, which then owns it.
[[maybe_unused]] grpc_auth_metadata_processor AsCProcessor(std::unique_ptr<TokenCheck> check) {
  const auto process = [](void* state, grpc_auth_context* /*context*/, const grpc_metadata* entries, size_t count,
                          grpc_process_auth_metadata_done_cb done, void* call) {
    const auto text = [](const grpc_slice& slice) {
      return grpc::string_ref(reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice));
    };
    TokenCheck::InputMetadata headers;
    for (const grpc_metadata& entry : std::span(entries, count)) headers.emplace(text(entry.key), text(entry.value));
    const grpc::Status status = static_cast<TokenCheck*>(state)->Process(headers, nullptr, nullptr, nullptr);
    done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(status.error_code()),
         status.error_message().c_str());
  };
  return {process, [](void* state) { delete static_cast<TokenCheck*>(state); }, check.release()};
}

// gRPC's own plain-text credentials take no processor, and the way round that depends on its release.
template <typename Credentials = grpc::ServerCredentials>
std::shared_ptr<Credentials> PlainTextWith(std::unique_ptr<TokenCheck> check) {
  if constexpr (std::is_abstract_v<Credentials>) {
    // This wrapper takes one, and without an xDS server it is only its fallback.
    std::shared_ptr<Credentials> credentials = grpc::XdsServerCredentials(grpc::InsecureServerCredentials());
    credentials->SetAuthMetadataProcessor(std::move(check));
    return credentials;
  } else {
    struct Adopted final : Credentials {
      explicit Adopted(grpc_server_credentials* owned) : Credentials(owned) {}
    };
    grpc_server_credentials* const credentials = grpc_insecure_server_credentials_create();
    grpc_server_credentials_set_auth_metadata_processor(credentials, AsCProcessor(std::move(check)));
    return std::make_shared<Adopted>(credentials);
  }
}

std::shared_ptr<grpc::ServerCredentials> WithTls(const TlsFiles& files) {
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({.private_key = files.key, .cert_chain = files.chain});
  if (!files.client_roots.empty()) {
    tls.pem_root_certs = files.client_roots;
    tls.client_certificate_request = GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
  }
  return grpc::SslServerCredentials(tls);
}

}  // namespace

std::shared_ptr<grpc::ServerCredentials> CreateCredentials(const std::optional<TlsFiles>& tls,
                                                           const std::shared_ptr<Gate>& gate) {
  std::shared_ptr<grpc::ServerCredentials> credentials = tls ? WithTls(*tls) : grpc::InsecureServerCredentials();
  if (!gate->has_tokens()) return credentials;
  if (!tls) return PlainTextWith(std::make_unique<TokenCheck>(gate));
  credentials->SetAuthMetadataProcessor(std::make_shared<TokenCheck>(gate));
  return credentials;
}

absl::Status CheckExposure(const AccessOptions& options, const std::string& address) {
  if (!options.tls_client_ca_file.empty()) return absl::OkStatus();
  if (!options.token_file.empty()) {
    if (options.tls_cert_file.empty()) {
      Log(LogLevel::kWarning, "tokens reach " + Quote(address) +
                                  " in plain text, so anyone on the way can read them; add --tls-cert and --tls-key");
    }
    return absl::OkStatus();
  }
  if (!options.allow_unauthenticated) {
    return absl::FailedPreconditionError(
        "other hosts could reach " + Quote(address) +
        " with no authentication; add --token-file or --tls-client-ca, or accept that with --allow-unauthenticated");
  }
  Log(LogLevel::kWarning,
      "there is no authentication: anyone who can reach " + Quote(address) + " can read and delete runs");
  return absl::OkStatus();
}

absl::Status CheckMetricsExposure(const AccessOptions& options, const std::string& address) {
  const std::string place = "the metrics at " + Quote(address);
  if (!options.token_file.empty()) {
    if (options.tls_cert_file.empty()) {
      Log(LogLevel::kWarning,
          place + " are served in plain text; add --tls-cert and --tls-key, or scrape them with a read-only token");
    }
  } else if (options.allow_unauthenticated) {
    Log(LogLevel::kWarning, "there is no authentication: anyone who can reach " + place + " can read all runs' values");
  } else {
    return absl::FailedPreconditionError(
        "other hosts could read " + place + " with no authentication" +
        (options.tls_client_ca_file.empty() ? "" : ", since --tls-client-ca does not cover them") +
        "; add --token-file, or accept that with --allow-unauthenticated");
  }
  return absl::OkStatus();
}

}  // namespace recmeter::server
