#pragma once

// The encoding of stored structs: a list of fields, each a tag, a length and a value. A reader skips the tags that it
// does not know, and a field that is absent keeps its default.
//
// A struct T is described once for both directions, by a function `Describe(auto& field, T& value)` in T's namespace or
// in this one that calls `field(tag, value.member)` for each member.

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "server/storage/format.h"

namespace recmeter::server {

inline constexpr size_t kFieldLengthBytes = 4;

// Gives the members the tags 1, 2, 3 and so on. A new member goes at the end.
void InOrder(auto& field, auto&... members) {
  uint8_t tag = 0;
  (field(++tag, members), ...);
}

class FieldWriter {
 public:
  template <typename T>
  static std::string Encode(const T& value) {
    FieldWriter writer;
    writer.Put(value);
    return std::move(writer.out_);
  }

  template <typename T>
  void operator()(uint8_t tag, const T& value) {
    out_ += static_cast<char>(tag);
    out_.append(kFieldLengthBytes, '\0');
    const size_t begin = out_.size();
    Put(value);
    std::string length;
    PutLittleEndian(out_.size() - begin, kFieldLengthBytes, length);
    out_.replace(begin - kFieldLengthBytes, kFieldLengthBytes, length);
  }

  template <typename T>
  void operator()(uint8_t tag, const std::optional<T>& value) {
    if (value) (*this)(tag, *value);
  }

  template <typename T>
  void operator()(uint8_t tag, const std::vector<T>& values) {
    for (const T& value : values) (*this)(tag, value);
  }

 private:
  template <typename T>
  void Put(const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      out_ += value;
    } else if constexpr (std::is_same_v<T, double>) {
      Put(std::bit_cast<uint64_t>(value));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      PutLittleEndian(static_cast<uint64_t>(value), sizeof(T), out_);
    } else {
      Describe(*this, const_cast<T&>(value));  // NOLINT(cppcoreguidelines-pro-type-const-cast): it is only read.
    }
  }

  std::string out_;
};

class FieldReader {
 public:
  // Nothing if the bytes are malformed.
  template <typename T>
  static std::optional<T> Decode(std::string_view bytes) {
    T value{};
    if (!Get(bytes, value)) return std::nullopt;
    return value;
  }

  template <typename T>
  void operator()(uint8_t tag, T& value) {
    if (tag == tag_) ok_ = Get(bytes_, value);
  }

  template <typename T>
  void operator()(uint8_t tag, std::optional<T>& value) {
    if (tag == tag_) ok_ = Get(bytes_, value.emplace(T{}));
  }

  template <typename T>
  void operator()(uint8_t tag, std::vector<T>& values) {
    if (tag == tag_) ok_ = Get(bytes_, values.emplace_back());
  }

 private:
  FieldReader(uint8_t tag, std::string_view bytes) : tag_(tag), bytes_(bytes) {}

  template <typename T>
  static bool Get(std::string_view bytes, T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      value = bytes;
    } else if constexpr (std::is_same_v<T, double>) {
      if (bytes.size() != sizeof(T)) return false;
      value = std::bit_cast<double>(GetLittleEndian(bytes));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      if (bytes.size() != sizeof(T)) return false;
      value = static_cast<T>(GetLittleEndian(bytes));
    } else {
      constexpr size_t kPrefixBytes = 1 + kFieldLengthBytes;
      while (!bytes.empty()) {
        if (bytes.size() < kPrefixBytes) return false;
        const uint64_t length = GetLittleEndian(bytes.substr(1, kFieldLengthBytes));
        if (length > bytes.size() - kPrefixBytes) return false;
        FieldReader field(static_cast<uint8_t>(bytes[0]), bytes.substr(kPrefixBytes, length));
        Describe(field, value);
        if (!field.ok_) return false;
        bytes.remove_prefix(kPrefixBytes + length);
      }
    }
    return true;
  }

  const uint8_t tag_;
  const std::string_view bytes_;
  bool ok_ = true;
};

}  // namespace recmeter::server
