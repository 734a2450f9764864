#include "pipeline/live/ingest/cuts.hpp"

#include <spdlog/spdlog.h>

namespace hd::ingest {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_queued_cut_bytes = std::size_t{1} << 30;

double bytes_in(const fs::path& folder) {
    double total = 0;
    std::error_code gone;
    for (const auto& file : fs::directory_iterator(folder, gone)) {
        const std::uintmax_t bytes = file.file_size(gone);
        if (!gone) total += static_cast<double>(bytes);
    }
    return total;
}

}  // namespace

Cuts::Cuts(fs::path folder, double allowance)
    : folder_(std::move(folder)),
      allowance_(allowance),
      writer_(
          most_queued_cut_bytes,
          [this](std::vector<Cut>& cuts) {
              for (Cut& cut : cuts) write(std::exchange(cut, {}));
          },
          [](const std::exception_ptr&) {}) {}

void Cuts::add(Cut cut) {
    const std::string name = cut.name;
    if (!cut.spectra) return miss(name, "its spectra are no longer held. Raise --cut-memory");
    const Source& spectra = *cut.spectra;
    const std::int64_t bytes = spectra.packing().bytes(cut.range.end - cut.range.first, spectra.header().channels());
    if (!writer_.offer(std::move(cut), bytes)) miss(name, "the disk is behind");
}

void Cuts::write(const Cut& cut) try {
    if (used_ >= allowance_ && Clock::now() >= next_count_) {  // some may have been taken away
        used_ = bytes_in(folder_);
        next_count_ = Clock::now() + std::chrono::seconds(10);
    }
    if (used_ >= allowance_) return miss(cut.name, "the folder is full. Move cuts away, or raise --cut-space");
    fs::create_directories(folder_);
    write_cut(*cut.spectra, cut.range, folder_ / cut.name);
    used_ += static_cast<double>(fs::file_size(folder_ / cut.name));
    ++written_;
} catch (const std::exception& error) {
    miss(cut.name, error.what());
}

void Cuts::miss(const std::string& name, std::string_view why) {
    ++missed_;
    spdlog::warn("{} was not written: {}", (folder_ / name).string(), why);
}

}  // namespace hd::ingest
