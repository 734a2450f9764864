#include <unistd.h>

#include <spdlog/fmt/fmt.h>
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "hd/error.hpp"
#include "hd/simulate.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/input/files/sigproc.hpp"

namespace hd {
namespace {

constexpr std::int64_t block_bytes = 4 << 20;

/// A hidden file beside `path` that takes its name when finished, and is removed otherwise.
class Draft {
public:
    explicit Draft(const std::filesystem::path& path)
        : path_(path),
          draft_(path.parent_path() / fmt::format(".hodr-{:08x}.part", std::random_device{}())),
          file_(std::fopen(draft_.c_str(), "wbx")) {
        check(file_ != nullptr);
    }
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft() {
        static_cast<void>(std::fclose(file_));
        static_cast<void>(std::remove(draft_.c_str()));
    }

    void write(std::span<const std::byte> bytes) {
        check(std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
    }

    void finish(Flush flush) {
        check(std::fflush(file_) == 0 && (flush == Flush::later || ::fsync(::fileno(file_)) == 0) &&
              std::rename(draft_.c_str(), path_.c_str()) == 0);
    }

private:
    void check(bool succeeded) const {
        if (!succeeded) cannot_write(path_);
    }

    std::filesystem::path path_;
    std::filesystem::path draft_;
    std::FILE* file_;
};

}  // namespace

void write_sigproc(const Source& source, const std::filesystem::path& path, Flush flush) {
    const Header& header = source.header();
    const Packing& packing = source.packing();
    const std::string head = input::format_sigproc(header, packing);
    std::error_code unknown;
    if (std::filesystem::exists(path, unknown) && !std::filesystem::is_regular_file(path, unknown)) {
        throw OutputError(fmt::format("{}: this is a folder, a pipe or a device. Name a file.", path.string()));
    }
    Draft draft(path);
    draft.write(std::as_bytes(std::span(head)));
    const std::int64_t block = std::max<std::int64_t>(block_bytes / packing.bytes(8, header.channels()), 1) * 8;
    std::vector<std::byte> buffer;
    for (std::int64_t first = 0; first < header.samples; first += block) {
        const std::int64_t count = std::min(block, header.samples - first);
        buffer.resize(packing.bytes(count, header.channels()));
        source.read(first, count, buffer.data());
        draft.write(buffer);
    }
    draft.finish(flush);
}

}  // namespace hd
