#include "client/core/connection.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/core/channel.h"
#include "google/protobuf/util/time_util.h"

namespace recmeter::client {
namespace {

std::string PercentEncoded(std::string_view text) {
  std::string encoded;
  for (const char byte : text) {
    if (absl::ascii_isalnum(byte) || byte == '-' || byte == '.' || byte == '_' || byte == '~') {
      encoded += byte;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<uint8_t>(byte));
    }
  }
  return encoded;
}

// gRPC has only words for a connection that was made and then failed, as it does when the two ends differ over TLS.
std::string TlsAdvice(const std::string& error, bool tls) {
  // It drops each address for which it cannot set TLS up.
  if (tls && absl::StrContains(error, "empty address list")) {
    return "; this host seems to have no root certificates, so if it serves TLS, check that its certificate is signed "
           "by the TLS CA that you give";
  }
  if (!absl::StrContains(error, "failed to connect") || absl::StrContains(error, "Connection refused") ||
      absl::StrContains(error, "No such file")) {
    return "";
  }
  return tls ? "; check that it serves TLS, that its certificate names this host and is signed by the TLS CA, and "
               "whether it wants a client certificate"
             : "; if it serves TLS, give the TLS CA that signed its certificate";
}

// gRPC would take such a URL for a host's name, and fail to resolve it. Its own schemes, such as dns:///, pass.
absl::Status CheckNotUrl(const std::string& address) {
  for (const std::string scheme : {"http://", "https://", "grpc://", "grpcs://", "tcp://"}) {
    if (!absl::StartsWithIgnoreCase(address, scheme)) continue;
    const std::string host = address.substr(scheme.size(), address.find('/', scheme.size()) - scheme.size());
    const bool has_port = host.find(':') != std::string::npos && !host.ends_with(']');
    return absl::InvalidArgumentError(absl::StrCat("the address ", Quoted(address), " is a URL; write HOST:PORT",
                                                   has_port ? ", as in " + Quoted(host) : "",
                                                   scheme.ends_with("s://") ? ", and turn on TLS (--tls)" : ""));
  }
  return absl::OkStatus();
}

std::shared_ptr<grpc::ChannelCredentials> ChannelCredentialsOf(const Credentials& credentials) {
  if (!credentials.tls) return grpc::InsecureChannelCredentials();
  return grpc::SslCredentials({.pem_root_certs = credentials.roots,
                               .pem_private_key = credentials.key,
                               .pem_cert_chain = credentials.certificates});
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Connection>> Connection::Create(const ConnectionOptions& options,
                                                                     const Credentials& credentials) {
  if (options.address.empty()) {
    return absl::InvalidArgumentError("the daemon's address is empty; give HOST:PORT or unix:PATH");
  }
  CLIENT_RETURN_IF_ERROR(CheckNotUrl(options.address));
  if (options.timeout <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the timeout is ", absl::FormatDuration(options.timeout), "; it must be positive"));
  }
  return std::make_shared<const Connection>(options, credentials);
}

Connection::Connection(ConnectionOptions options, Credentials credentials)
    : options_(std::move(options)),
      credentials_(std::move(credentials)),
      route_(options_.address, ChannelCredentialsOf(credentials_)) {}

void Connection::Label(std::string_view run, grpc::ClientContext& context) const {
  if (!credentials_.token.empty()) context.AddMetadata("authorization", "Bearer " + credentials_.token);
  // gRPC fails a call with over 8 KiB of metadata, which would hide the daemon's own word on so long a name.
  constexpr size_t kMostNameBytes = 2048;
  if (!run.empty()) context.AddMetadata("recmeter-run", PercentEncoded(run.substr(0, kMostNameBytes)));
}

absl::Status Connection::Translate(const grpc::Status& status, absl::Duration timeout) const {
  switch (status.error_code()) {
    case grpc::StatusCode::UNAVAILABLE:
      return absl::UnavailableError(absl::StrFormat("cannot reach recmeterd at %s (%s)%s", Printable(options_.address),
                                                    status.error_message(),
                                                    TlsAdvice(status.error_message(), credentials_.tls)));
    case grpc::StatusCode::UNAUTHENTICATED:
      return absl::UnauthenticatedError(absl::StrFormat("recmeterd at %s turned the call down: %s",
                                                        Printable(options_.address), status.error_message()));
    case grpc::StatusCode::DEADLINE_EXCEEDED:
      return absl::DeadlineExceededError(
          absl::StrFormat("recmeterd at %s did not answer within %s", Printable(options_.address),
                          absl::FormatDuration(absl::Ceil(timeout, absl::Milliseconds(100)))));
    default:
      return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
  }
}

absl::Status Connection::CheckHealth() const {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + options_.timeout));
  WaitForRecovery();
  return CheckHealth(context, options_.timeout);
}

absl::Status Connection::CheckHealth(grpc::ClientContext& context, absl::Duration timeout) const {
  Label("", context);
  context.set_deadline(std::min(context.deadline(), absl::ToChronoTime(absl::Now() + timeout)));
  const Route::Trip trip(route_, context);
  const HealthAnswer answer = AskHealth(trip.channel(), context);
  CLIENT_RETURN_IF_ERROR(Translate(trip.Outcome(answer.status), timeout));
  if (answer.is_serving) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrFormat("recmeterd at %s is not serving; its log says why", Printable(options_.address)));
}

google::protobuf::Duration ToProto(absl::Duration duration) {
  const absl::Duration century = absl::Hours(24 * 365 * 100);
  return google::protobuf::util::TimeUtil::NanosecondsToDuration(
      absl::ToInt64Nanoseconds(std::clamp(duration, absl::ZeroDuration(), century)));
}

}  // namespace recmeter::client
