#include "proto/json/message_json.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "recmeter/v1/snapshot.pb.h"

namespace recmeter {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

void AppendText(const std::string& text, std::string& out) {
  if (std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || c == '_'; })) {  // Nearly all are.
    absl::StrAppend(&out, "\"", text, "\"");
  } else {
    out += nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
  }
}

void AppendNumber(double number, std::string& out) {
  if (!std::isfinite(number)) {
    out += std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
    return;
  }
  std::array<char, 32> digits{};  // With an exponent, so that a whole number is a float too.
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number, std::chars_format::scientific).ptr);
}

void AppendValue(const v1::MetricValue& value, std::string& out) {
  if (value.result_case() == v1::MetricValue::kValue) return AppendNumber(value.value(), out);
  if (value.result_case() == v1::MetricValue::kCount) return absl::StrAppend(&out, value.count());
  AppendText(value.undefined(), out);
}

void AppendChoice(const FieldDescriptor& field, int number, std::string& out) {
  const auto* const value = field.enum_type()->FindValueByNumber(number);
  const size_t prefix = field.enum_type()->value(0)->name().rfind('_') + 1;
  // A newer daemon may know more.
  AppendText(value == nullptr ? "unknown" : absl::AsciiStrToLower(value->name().substr(prefix)), out);
}

void AppendMessage(const Message& message, std::string& out);

// `index` is negative unless the field is repeated.
void AppendField(const Message& from, const FieldDescriptor* field, int index, std::string& out) {
  const google::protobuf::Reflection& read = *from.GetReflection();
#define RECMETER_FIELD(type) (index < 0 ? read.Get##type(from, field) : read.GetRepeated##type(from, field, index))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return absl::StrAppend(&out, RECMETER_FIELD(Int32));
    case FieldDescriptor::CPPTYPE_INT64:
      return absl::StrAppend(&out, RECMETER_FIELD(Int64));
    case FieldDescriptor::CPPTYPE_UINT32:
      return absl::StrAppend(&out, RECMETER_FIELD(UInt32));
    case FieldDescriptor::CPPTYPE_UINT64:
      return absl::StrAppend(&out, RECMETER_FIELD(UInt64));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return AppendNumber(RECMETER_FIELD(Double), out);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return AppendNumber(RECMETER_FIELD(Float), out);
    case FieldDescriptor::CPPTYPE_BOOL:
      return absl::StrAppend(&out, RECMETER_FIELD(Bool) ? "true" : "false");
    case FieldDescriptor::CPPTYPE_ENUM:
      return AppendChoice(*field, RECMETER_FIELD(EnumValue), out);
    case FieldDescriptor::CPPTYPE_STRING:
      return AppendText(RECMETER_FIELD(String), out);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return AppendMessage(RECMETER_FIELD(Message), out);
  }
#undef RECMETER_FIELD
}

void AppendList(const Message& from, const FieldDescriptor* field, std::string& out) {
  const bool by_name = field->message_type() == v1::MetricValue::descriptor();
  out += by_name ? '{' : '[';
  for (int index = 0; index < from.GetReflection()->FieldSize(from, field); ++index) {
    if (index > 0) out += ',';
    if (by_name) {
      AppendText(
          static_cast<const v1::MetricValue&>(from.GetReflection()->GetRepeatedMessage(from, field, index)).name(),
          out);
      out += ':';
    }
    AppendField(from, field, index, out);
  }
  out += by_name ? '}' : ']';
}

void AppendMessage(const Message& message, std::string& out) {
  const google::protobuf::Descriptor* const type = message.GetDescriptor();
  if (type == v1::MetricValue::descriptor()) return AppendValue(static_cast<const v1::MetricValue&>(message), out);
  if (type == google::protobuf::Duration::descriptor()) {
    const auto& duration = static_cast<const google::protobuf::Duration&>(message);
    return AppendNumber(static_cast<double>(duration.seconds()) + duration.nanos() / 1e9, out);
  }
  out += '{';
  for (int index = 0; index < type->field_count(); ++index) {
    const FieldDescriptor* const field = type->field(index);
    absl::StrAppend(&out, index > 0 ? ",\"" : "\"", field->name(), "\":");
    if (field->is_repeated()) {
      AppendList(message, field, out);
    } else if (field->has_presence() && !message.GetReflection()->HasField(message, field)) {
      out += "null";
    } else {
      AppendField(message, field, -1, out);
    }
  }
  out += '}';
}

}  // namespace

std::string ToJson(const Message& message) {
  std::string out;
  AppendMessage(message, out);
  return out;
}

}  // namespace recmeter
