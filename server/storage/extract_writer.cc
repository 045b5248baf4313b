#include "server/storage/extract_writer.h"

#include "metrics/sharing.h"
#include "metrics/status_macros.h"

namespace recmeter::server {

absl::StatusOr<std::unique_ptr<ExtractWriter>> ExtractWriter::Create(FileSystem& files, const std::string& folder,
                                                                     uint64_t number) {
  RECMETER_ASSIGN_OR_RETURN(std::shared_ptr<File> file,
                            files.Open(SegmentPath(folder, number), FileSystem::Mode::kCreate));
  return std::unique_ptr<ExtractWriter>(new ExtractWriter(files, folder, number, std::move(file)));
}

ExtractWriter::~ExtractWriter() {
  if (!finished_) files_.Remove(SegmentPath(folder_, end_.segment)).IgnoreError();
}

absl::Status ExtractWriter::Append(const RawRecord& record) {
  constexpr size_t kWriteBytes = 1 << 20;
  const auto add = [&] {
    const size_t before = unwritten_.size();
    unwritten_.append(RecordHeader(end_, record.fields, {&record.payload, 1})).append(record.fields);
    unwritten_.append(record.payload);
    end_.offset += static_cast<int64_t>(unwritten_.size() - before);
  };
  if (unwritten_.size() + record.fields.size() + record.payload.size() < kWriteBytes) {
    add();
    return absl::OkStatus();
  }
  return Aside([&] {
    add();
    return Flush();
  });
}

absl::Status ExtractWriter::Finish() {
  return Aside([&]() -> absl::Status {
    RECMETER_RETURN_IF_ERROR(Flush());
    RECMETER_RETURN_IF_ERROR(file_->Sync());
    RECMETER_RETURN_IF_ERROR(files_.SyncFolder(folder_));
    finished_ = true;
    return absl::OkStatus();
  });
}

absl::Status ExtractWriter::Flush() {
  if (unwritten_.empty()) return absl::OkStatus();
  RECMETER_RETURN_IF_ERROR(WriteAll(*file_, end_.offset - std::ssize(unwritten_), {unwritten_}));
  unwritten_.clear();
  return absl::OkStatus();
}

}  // namespace recmeter::server
