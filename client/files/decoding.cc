#include "client/files/decoding.h"

#include <iconv.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/core/trainer/status_macros.h"

namespace recmeter::client {
namespace {

using std::string_view_literals::operator""sv;

constexpr size_t kChunkBytes = size_t{64} << 10;
constexpr size_t kSignatureBytes = 8;
constexpr std::string_view kGzip = "\x1f\x8b";

struct Signature {
  std::string_view start;
  const char* advice;
};

constexpr const char* kUtf32 = "it is UTF-32 text; pipe it in: iconv -f UTF-32 -t UTF-8 FILE | recmeter ... -";
constexpr Signature kRefused[] = {
    {kGzip, "it is compressed twice; pipe it in: zcat FILE | recmeter ... -"},
    {"\x28\xb5\x2f\xfd", "it is compressed with zstd; pipe it in: zstdcat FILE | recmeter ... -"},
    {"\xfd\x37zXZ", "it is compressed with xz; pipe it in: xzcat FILE | recmeter ... -"},
    {"BZh", "it is compressed with bzip2; pipe it in: bzcat FILE | recmeter ... -"},
    {"\xff\xfe\0\0"sv, kUtf32},
    {"\0\0\xfe\xff"sv, kUtf32},
    {"PK\x03\x04", "it is a spreadsheet or a zip archive; save it as CSV"},
    {"\xd0\xcf\x11\xe0", "it is a spreadsheet; save it as CSV"},
    {"PAR1\x15", "it is a Parquet file; send it with: python -m recmeter send FILE --run NAME"},
};

// A source whose next bytes can be looked at before they are taken.
class Lookahead : public ByteSource {
 public:
  explicit Lookahead(std::unique_ptr<ByteSource> source) : source_(std::move(source)) {}

  // At least `bytes`, unless the source ends first. Valid until the next call of Peek.
  absl::StatusOr<std::span<char>> Peek(size_t bytes) {
    while (held_.size() - taken_ < bytes && !ended_) {
      held_.erase(0, std::exchange(taken_, 0));
      const size_t before = held_.size();
      held_.resize(before + kChunkBytes);
      const absl::StatusOr<size_t> read = source_->Read(std::span(held_).subspan(before));
      held_.resize(before + read.value_or(0));
      if (!read.ok()) return read.status();
      ended_ = *read == 0;
    }
    return std::span(held_).subspan(taken_);
  }

  void Take(size_t bytes) { taken_ += bytes; }

  absl::StatusOr<size_t> Read(std::span<char> buffer) override {
    if (taken_ == held_.size() && !ended_) return source_->Read(buffer);
    const size_t bytes = held_.copy(buffer.data(), buffer.size(), taken_);
    taken_ += bytes;
    return bytes;
  }

 private:
  std::unique_ptr<ByteSource> source_;
  std::string held_;
  size_t taken_ = 0;
  bool ended_ = false;
};

// Any number of gzip members, as `cat a.gz b.gz` and parallel compressors make.
class GzipSource : public ByteSource {
 public:
  explicit GzipSource(std::unique_ptr<Lookahead> source) : source_(std::move(source)) {
    constexpr int kGzipOnly = 16;
    result_ = inflateInit2(&stream_, MAX_WBITS + kGzipOnly);
  }
  GzipSource(const GzipSource&) = delete;
  GzipSource& operator=(const GzipSource&) = delete;
  ~GzipSource() override { inflateEnd(&stream_); }

  absl::StatusOr<size_t> Read(std::span<char> buffer) override {
    stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_.avail_out = static_cast<uInt>(buffer.size());
    // What came before a fault is returned first, so that the error names the right line.
    while (stream_.avail_out == buffer.size()) {
      if (result_ == Z_BUF_ERROR) return absl::InvalidArgumentError("the gzip data is cut short; copy the file again");
      if (result_ != Z_OK && result_ != Z_STREAM_END) {
        const char* cause = stream_.msg != nullptr ? stream_.msg : zError(result_);
        return absl::InvalidArgumentError(absl::StrCat("the gzip data is damaged (", cause, "); copy the file again"));
      }
      CLIENT_ASSIGN_OR_RETURN(input, source_->Peek(1));
      if (result_ == Z_STREAM_END) {
        if (input.empty()) return 0;
        if (input[0] == 0) {  // Padding to a block's size.
          source_->Take(1);
          continue;
        }
        inflateReset(&stream_);
      }
      stream_.next_in = reinterpret_cast<Bytef*>(input.data());
      stream_.avail_in = static_cast<uInt>(input.size());
      result_ = inflate(&stream_, Z_NO_FLUSH);
      source_->Take(input.size() - stream_.avail_in);
    }
    return buffer.size() - stream_.avail_out;
  }

 private:
  std::unique_ptr<Lookahead> source_;
  z_stream stream_{};
  int result_ = Z_OK;
};

// UTF-16 with a byte order mark.
class Utf16Source : public ByteSource {
 public:
  static absl::StatusOr<std::unique_ptr<ByteSource>> Create(std::unique_ptr<Lookahead> source) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<intptr_t>(converter) == -1) {
      return absl::InvalidArgumentError("it is UTF-16 text, which this system's iconv lacks; save it as UTF-8");
    }
    return std::unique_ptr<ByteSource>(new Utf16Source(std::move(source), converter));
  }
  Utf16Source(const Utf16Source&) = delete;
  Utf16Source& operator=(const Utf16Source&) = delete;
  ~Utf16Source() override { iconv_close(converter_); }

  absl::StatusOr<size_t> Read(std::span<char> buffer) override {
    for (size_t wanted = 1;;) {
      CLIENT_ASSIGN_OR_RETURN(input, source_->Peek(wanted));
      if (input.empty()) return 0;
      if (input.size() < wanted) return absl::InvalidArgumentError("the UTF-16 text ends inside a character");
      char* from = input.data();
      char* to = buffer.data();
      size_t input_left = input.size();
      size_t room = buffer.size();
      const bool broken = iconv(converter_, &from, &input_left, &to, &room) == SIZE_MAX && errno != EINVAL;
      source_->Take(input.size() - input_left);
      if (room < buffer.size()) return buffer.size() - room;
      if (broken) return absl::InvalidArgumentError("the UTF-16 text has a broken character");
      wanted = input_left + 1;
    }
  }

 private:
  Utf16Source(std::unique_ptr<Lookahead> source, iconv_t converter)
      : source_(std::move(source)), converter_(converter) {}

  std::unique_ptr<Lookahead> source_;
  iconv_t converter_;
};

absl::StatusOr<std::string> Start(Lookahead& source) {
  CLIENT_ASSIGN_OR_RETURN(bytes, source.Peek(kSignatureBytes));
  return std::string(bytes.data(), std::min(bytes.size(), kSignatureBytes));
}

}  // namespace

absl::StatusOr<std::unique_ptr<ByteSource>> DecodeText(std::unique_ptr<ByteSource> source) {
  auto bytes = std::make_unique<Lookahead>(std::move(source));
  CLIENT_ASSIGN_OR_RETURN(outer, Start(*bytes));
  if (outer.starts_with(kGzip)) bytes = std::make_unique<Lookahead>(std::make_unique<GzipSource>(std::move(bytes)));
  CLIENT_ASSIGN_OR_RETURN(start, Start(*bytes));
  for (const Signature& signature : kRefused) {
    if (start.starts_with(signature.start)) return absl::InvalidArgumentError(signature.advice);
  }
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) return Utf16Source::Create(std::move(bytes));
  if (start.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(
        "it holds zero bytes, as binary files and UTF-16 without a byte order mark do; save it as UTF-8 text");
  }
  return bytes;
}

}  // namespace recmeter::client
