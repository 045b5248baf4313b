#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "absl/status/status.h"
#include "metrics/engine.h"

namespace recmeter {

// Moves a window's state to a sink or from a source, so that one function can describe both directions. The bytes mean
// something only to the process that wrote them. After the first error it moves nothing more.
class Archive {
 public:
  // The sink or the source must outlive it.
  static Archive To(const ByteSink& sink) { return {&sink, nullptr}; }
  static Archive From(const ByteSource& source) { return {nullptr, &source}; }

  bool saving() const { return sink_ != nullptr; }
  const absl::Status& status() const { return status_; }

  void Bytes(std::span<std::byte> bytes) {
    if (status_.ok() && !bytes.empty()) status_ = saving() ? (*sink_)(bytes) : (*source_)(bytes);
  }

  template <typename T>
  void Array(T* values, size_t count) {
    static_assert(std::is_trivially_copyable_v<T>);
    Bytes(std::as_writable_bytes(std::span(values, count)));
  }

  // A source that fails leaves it as it was.
  template <typename T>
  void Value(T& value) {
    T copy = value;
    Array(&copy, 1);
    if (status_.ok()) value = copy;
  }

  // The size alone. The caller goes on with the elements.
  template <typename Container>
  void Size(Container& values) {
    size_t size = values.size();
    Value(size);
    values.resize(size);
  }

  template <typename T>
  void Vector(std::vector<T>& values) {
    Size(values);
    Array(values.data(), values.size());
  }

 private:
  Archive(const ByteSink* sink, const ByteSource* source) : sink_(sink), source_(source) {}

  const ByteSink* sink_;
  const ByteSource* source_;
  absl::Status status_;
};

}  // namespace recmeter
