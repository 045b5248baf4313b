#include "server/rpc/reflection.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "reflection.pb.h"
#include "server/rpc/guarded_service.h"

namespace recmeter::server {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using Request = grpc::reflection::v1alpha::ServerReflectionRequest;
using Response = grpc::reflection::v1alpha::ServerReflectionResponse;

constexpr const char* kName = "grpc.reflection.v1alpha.ServerReflection";
// A response repeats its request, and the search for a symbol takes time that grows with the square of its length.
constexpr int64_t kMaxRequestBytes = 4096;

void SetError(grpc::StatusCode code, const char* message, Response& response) {
  response.mutable_error_response()->set_error_code(code);
  response.mutable_error_response()->set_error_message(message);
}

// The file, and then all that it imports.
void SetFiles(const FileDescriptor* file, Response& response) {
  if (file == nullptr) return SetError(grpc::NOT_FOUND, "the daemon has no such file or symbol", response);
  std::vector<const FileDescriptor*> files = {file};
  for (size_t next = 0; next < files.size(); ++next) {
    google::protobuf::FileDescriptorProto schema;
    files[next]->CopyTo(&schema);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(schema.SerializeAsString());
    for (int i = 0; i < files[next]->dependency_count(); ++i) {
      const FileDescriptor* const imported = files[next]->dependency(i);
      if (std::ranges::count(files, imported) == 0) files.push_back(imported);
    }
  }
}

// No message of the daemon's has extensions.
void Reflect(const Request& request, Response& response) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  if (request.has_list_services()) {
    for (const char* name : {"recmeter.v1.RecmeterService", "grpc.health.v1.Health", kName}) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (request.has_file_by_filename()) {
    SetFiles(pool.FindFileByName(request.file_by_filename()), response);
  } else if (request.has_file_containing_symbol()) {
    SetFiles(pool.FindFileContainingSymbol(request.file_containing_symbol()), response);
  } else if (pool.FindMessageTypeByName(request.all_extension_numbers_of_type()) != nullptr) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(request.all_extension_numbers_of_type());
  } else if (request.has_all_extension_numbers_of_type() || request.has_file_containing_extension()) {
    SetError(grpc::NOT_FOUND, "the daemon has no such type or extension", response);
  } else {
    SetError(grpc::UNIMPLEMENTED, "the daemon does not know this kind of request", response);
  }
}

class Reflection final : public GuardedService {
 public:
  explicit Reflection(ErrorCounts& failures) : GuardedService(kName, failures) {
    Add("ServerReflectionInfo", &Reflection::Start);
  }

 private:
  using Reactor = grpc::ServerBidiReactor<Received<Request>, Response>;

  class Call final : public Reactor {
   public:
    explicit Call(Reflection& service) : service_(service) { StartRead(&request_); }

    void OnReadDone(bool ok) override {
      if (!ok) return Finish(grpc::Status::OK);
      if (request_.wire_bytes > kMaxRequestBytes) {
        request_.status.Update(absl::InvalidArgumentError(
            absl::StrCat("a reflection request has ", request_.wire_bytes, " bytes; the most is ", kMaxRequestBytes)));
      }
      if (!request_.status.ok()) return Finish(service_.Refusal(request_.status));
      response_.Clear();
      Reflect(request_.message, response_);
      StartWrite(&response_);
    }

    void OnWriteDone(bool ok) override { ok ? StartRead(&request_) : Finish(grpc::Status::CANCELLED); }
    void OnDone() override { delete this; }

   private:
    Reflection& service_;
    Received<Request> request_;
    Response response_;
  };

  Reactor* Start(Context* /*context*/) { return new Call(*this); }
};

}  // namespace

std::unique_ptr<grpc::Service> CreateReflection(ErrorCounts& failures) {
  return std::make_unique<Reflection>(failures);
}

}  // namespace recmeter::server
