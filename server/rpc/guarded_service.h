#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/codegen/server_callback_handlers.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/server_callback.h>

#include <deque>
#include <string>
#include <utility>

#include "server/access/grpc_status.h"
#include "server/base/counters.h"
#include "server/rpc/received.h"

namespace recmeter::server {

// The base of every service, in place of a generated one: its messages arrive as Received.
//
// The constructor of a service calls Add for each method, with a handler that has the signature of gRPC's callback API.
// A call whose only request is unusable fails before its handler. A stream of requests checks each one's status itself.
class GuardedService : public grpc::Service {
 protected:
  using Context = grpc::CallbackServerContext;
  using Unary = grpc::ServerUnaryReactor;

  // `name` is such as "recmeter.v1.RecmeterService". `failures` counts the calls that fail before their handler.
  GuardedService(std::string name, ErrorCounts& failures) : name_(std::move(name)), failures_(failures) {}

  template <typename Self, typename Request, typename Response>
  void Add(const char* method, Unary* (Self::*handler)(Context*, const Request*, Response*)) {
    const auto start = [this, handler](Context* context, const Received<Request>* request, Response* response) {
      if (request->status.ok()) return (static_cast<Self*>(this)->*handler)(context, &request->message, response);
      Unary* const reactor = context->DefaultReactor();
      reactor->Finish(Refusal(request->status));
      return reactor;
    };
    Register(method, Kind::NORMAL_RPC, new grpc::internal::CallbackUnaryHandler<Received<Request>, Response>(start));
  }

  template <typename Self, typename Request, typename Response>
  void Add(const char* method, grpc::ServerWriteReactor<Response>* (Self::*handler)(Context*, const Request*)) {
    struct Refused final : grpc::ServerWriteReactor<Response> {
      explicit Refused(const grpc::Status& status) { this->Finish(status); }
      void OnDone() override { delete this; }
    };
    const auto start = [this, handler](Context* context, const Received<Request>* request) {
      return request->status.ok() ? (static_cast<Self*>(this)->*handler)(context, &request->message)
                                  : new Refused(Refusal(request->status));
    };
    Register(method, Kind::SERVER_STREAMING,
             new grpc::internal::CallbackServerStreamingHandler<Received<Request>, Response>(start));
  }

  template <typename Self, typename Request, typename Response>
  void Add(const char* method, grpc::ServerBidiReactor<Received<Request>, Response>* (Self::*handler)(Context*)) {
    const auto start = [this, handler](Context* context) { return (static_cast<Self*>(this)->*handler)(context); };
    Register(method, Kind::BIDI_STREAMING, new grpc::internal::CallbackBidiHandler<Received<Request>, Response>(start));
  }

  // Counts the failure.
  grpc::Status Refusal(const absl::Status& status) {
    failures_.Add(status.code());
    return ToGrpc(status);
  }

 private:
  using Kind = grpc::internal::RpcMethod::RpcType;

  // Takes ownership of `handler`.
  void Register(const char* method, Kind kind, grpc::internal::MethodHandler* handler) {
    const std::string& path = paths_.emplace_back("/" + name_ + "/" + method);
    AddMethod(new grpc::internal::RpcServiceMethod(path.c_str(), kind, nullptr));
    MarkMethodCallback(static_cast<int>(paths_.size()) - 1, handler);
  }

  const std::string name_;
  ErrorCounts& failures_;
  std::deque<std::string> paths_;  // gRPC points into them.
};

}  // namespace recmeter::server
