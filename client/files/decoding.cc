#include "client/files/decoding.h"

#include <archive.h>
#include <archive_entry.h>
#include <iconv.h>
#define ZLIB_CONST
#include <zlib.h>

#include <cerrno>
#include <cstdint>
#include <string_view>
#include <utility>

#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/errors.h"

namespace recmeter::client {
namespace {

// Bytes that are made from those of another source.
class Filter : public ByteSource {
 public:
  explicit Filter(std::unique_ptr<ByteSource> input) : input_(std::move(input)) {}
  Filter(const Filter&) = delete;

  std::optional<double> ShareRead() const override { return input_->ShareRead(); }

 protected:
  std::unique_ptr<ByteSource> input_;
};

absl::Status Damaged(const char* cause) {
  return Refusal("the compressed data is damaged or cut short (%s); copy the file again", cause ? cause : "no cause");
}

absl::Status NotText() {
  return Refusal(
      "it is neither text nor Parquet; save a spreadsheet or a Feather file as CSV, unpack an archive, or name the "
      "encoding of wide text, as in --encoding UTF-16LE or UTF-32");
}

// Undoes zstd, xz, bzip2, LZ4 and a zip archive of one file, and passes other bytes on.
class Decompressor : public Filter {
 public:
  using Filter::Filter;

 private:
  absl::StatusOr<std::string_view> NextBlock() override {
    int result = archive_ ? ARCHIVE_OK : Open();
    if (file_name_.ends_with(".xml") || file_name_.ends_with(".rels") || file_name_ == "mimetype") {
      return NotText();  // Spreadsheets are zip archives that begin so.
    }
    const bool has_file = result == ARCHIVE_OK;
    const void* block = nullptr;
    size_t bytes = 0;
    la_int64_t offset = 0;
    while (result == ARCHIVE_OK && bytes == 0)
      result = archive_read_data_block(archive_.get(), &block, &bytes, &offset);
    if (result == ARCHIVE_EOF && is_zip_ && has_file && (result = NextFile()) == ARCHIVE_OK) {
      return Refusal("the zip archive has several files; unpack it");
    }
    if (!input_error_.ok()) return input_error_;
    if (result < ARCHIVE_OK) return Damaged(archive_error_string(archive_.get()));
    return std::string_view(static_cast<const char*>(block), bytes);
  }

  int Open() {
    archive_.reset(archive_read_new());
    for (const auto support :
         {archive_read_support_filter_zstd, archive_read_support_filter_xz, archive_read_support_filter_bzip2,
          archive_read_support_filter_lz4, archive_read_support_format_raw, archive_read_support_format_empty}) {
      support(archive_.get());
    }
    // libarchive would also take text that starts with "PK00" for one.
    is_zip_ = input_->Peek(4).value_or("").starts_with("PK\3\4");
    if (is_zip_) archive_read_support_format_zip_streamable(archive_.get());
    const int result = archive_read_open(archive_.get(), this, nullptr, Supply, nullptr);
    return result == ARCHIVE_OK ? NextFile() : result;
  }

  int NextFile() {
    for (archive_entry* entry = nullptr;;) {
      // It warns of a name that the locale cannot spell.
      const int result = archive_read_next_header(archive_.get(), &entry);
      if (result != ARCHIVE_OK && result != ARCHIVE_WARN) return result;
      const char* const name = archive_entry_pathname(entry);
      file_name_ = name != nullptr ? name : "";
      // The Finder adds each file's attributes as another.
      if (archive_entry_filetype(entry) != AE_IFDIR && !file_name_.starts_with("__MACOSX/")) return ARCHIVE_OK;
    }
  }

  static la_ssize_t Supply(archive* /*reader*/, void* context, const void** block) {
    auto& self = *static_cast<Decompressor*>(context);
    const absl::StatusOr<std::string_view> bytes = self.input_->Peek();
    self.input_error_ = bytes.status();
    if (!bytes.ok()) return ARCHIVE_FATAL;
    self.input_->Take(bytes->size());
    *block = bytes->data();
    return std::ssize(*bytes);
  }

  std::unique_ptr<archive, int (*)(archive*)> archive_{nullptr, archive_read_free};
  absl::Status input_error_;
  bool is_zip_ = false;
  std::string file_name_;
};

// libarchive has a gzip filter too, but it skips the checksum, so a damaged file would give wrong values.
class Gunzipper : public Filter {
 public:
  using Filter::Filter;
  ~Gunzipper() override { inflateEnd(&stream_); }

 private:
  absl::StatusOr<std::string_view> NextBlock() override {
    stream_.next_out = reinterpret_cast<Bytef*>(block_);
    // What came before a fault is returned first, so that the error names the right line.
    for (stream_.avail_out = kBlockBytes; stream_.avail_out == kBlockBytes;) {
      if (result_ != Z_OK && result_ != Z_STREAM_END) return Damaged(stream_.msg ? stream_.msg : "it ends too soon");
      CLIENT_ASSIGN_OR_RETURN(input, input_->Peek());
      if (result_ == Z_STREAM_END) {  // Padding or another member may follow.
        if (input.empty()) break;
        if (input[0] == 0) {
          input_->Take(1);
          continue;
        }
        inflateReset(&stream_);
      }
      stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
      stream_.avail_in = static_cast<uInt>(input.size());
      result_ = inflate(&stream_, Z_NO_FLUSH);
      input_->Take(input.size() - stream_.avail_in);
    }
    return std::string_view(block_, kBlockBytes - stream_.avail_out);
  }

  z_stream stream_{};
  int result_ = inflateInit2(&stream_, MAX_WBITS + 16);  // 16 asks for gzip.
  char block_[kBlockBytes];
};

class Transcoder : public Filter {
 public:
  // Owns `converter`.
  Transcoder(std::unique_ptr<ByteSource> input, std::string encoding, iconv_t converter)
      : Filter(std::move(input)), encoding_(std::move(encoding)), converter_(converter) {}
  ~Transcoder() override { iconv_close(converter_); }

 private:
  absl::StatusOr<std::string_view> NextBlock() override {
    char* end = block_;
    for (size_t left = 0, room = kBlockBytes; end == block_;) {
      CLIENT_ASSIGN_OR_RETURN(input, input_->Peek(left + 1));
      if (input.empty()) break;
      if (input.size() == left) return Refusal("the %s text has a broken character", encoding_);
      char* from = const_cast<char*>(input.data());
      left = input.size();
      const bool broken = iconv(converter_, &from, &left, &end, &room) == SIZE_MAX && errno == EILSEQ;
      if (broken && end == block_) return Refusal("the %s text has a broken character", encoding_);
      input_->Take(input.size() - left);
    }
    return std::string_view(block_, end);
  }

  std::string encoding_;
  iconv_t converter_;
  char block_[kBlockBytes];
};

}  // namespace

absl::StatusOr<std::unique_ptr<ByteSource>> DecodeText(std::unique_ptr<ByteSource> source, std::string encoding) {
  // An error comes again with the last Peek.
  const auto starts_with = [&](std::string_view bytes) {
    return source->Peek(bytes.size()).value_or("").starts_with(bytes);
  };
  if (starts_with("\x1f\x8b")) {
    source = std::make_unique<Gunzipper>(std::move(source));
  } else {
    source = std::make_unique<Decompressor>(std::move(source));
  }
  if (encoding.empty() && (starts_with("\xff\xfe") || starts_with("\xfe\xff"))) encoding = "UTF-16";
  if (!encoding.empty()) {
    iconv_t converter = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<intptr_t>(converter) == -1) {
      return Refusal("this system knows no encoding %s; `iconv -l` lists the names for --encoding", Quoted(encoding));
    }
    source = std::make_unique<Transcoder>(std::move(source), encoding, converter);
  }
  while (starts_with("\xef\xbb\xbf")) source->Take(3);
  constexpr size_t kTellingBytes = 12;
  CLIENT_ASSIGN_OR_RETURN(start, source->Peek(kTellingBytes));
  if (start.substr(0, kTellingBytes).find('\0') == std::string_view::npos) return source;
  return NotText();
}

}  // namespace recmeter::client
