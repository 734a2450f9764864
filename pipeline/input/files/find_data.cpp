#include "pipeline/input/files/find_data.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <set>

#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/hdf5_filterbank.hpp"
#include "pipeline/input/files/presto_series.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

enum class Content : std::uint8_t { spectra, series, other };

Content content_by_name(const fs::path& path) {
    const std::string ending = input::lower_case(path.extension().string());
    for (const std::string_view known : {".fil", ".fits", ".sf", ".psrfits", ".dada"}) {
        if (ending == known) return Content::spectra;
    }
    if (ending == ".h5" || ending == ".hdf5") return input::is_other_hdf5(path) ? Content::other : Content::spectra;
    return ending == ".tim" || input::is_presto_series(path) ? Content::series : Content::other;
}

class DataFinder {
public:
    explicit DataFinder(const fs::path& results) {
        std::error_code absent;
        results_ = fs::canonical(results, absent);
    }

    void add(const fs::path& path) {
        std::error_code unknown;
        if (fs::is_directory(path, unknown)) {
            add_folder(path);
        } else {
            add_file(path);
        }
    }

    std::vector<fs::path> finish(const fs::path& first) {
        // Time series that lie among spectra were made from those, and may be thousands.
        if (files_.empty()) {
            for (const fs::path& path : series_) add_file(path);
        } else {
            for (const fs::path& path : series_) leave_out(path);
        }
        constexpr std::string_view kinds = ".fil, .fits, .sf, .psrfits, .dada or .h5";
        if (files_.empty()) input::refuse(first.string(), "it holds no {} file. Name any other one by one.", kinds);
        if (others_ > 0) {
            spdlog::info("Leaving out {} files that are no {} files of spectra, such as {}.", others_, kinds,
                         other_.string());
        }
        return std::move(files_);
    }

private:
    void add_file(const fs::path& path) {
        std::error_code unknown;
        const fs::path real = fs::canonical(path, unknown);
        const auto [first, is_new] = seen_.try_emplace((unknown ? path : real).string(), files_.size());
        if (is_new) {
            files_.push_back(path);
        } else {
            spdlog::info("{} is named twice, the second time as {}, and is searched once.",
                         files_[first->second].string(), path.string());
        }
    }

    void leave_out(const fs::path& path) {
        if (others_++ == 0) other_ = path;
    }

    void add_folder(const fs::path& folder) {
        std::error_code error;
        if (!folders_.insert(fs::canonical(folder, error)).second) return;  // links may form a loop
        std::vector<fs::directory_entry> entries;
        for (fs::directory_iterator next(folder, error); !error && next != end(next); next.increment(error))
            entries.push_back(*next);
        // It fails in its turn, like a file that cannot be read.
        if (error) add_file(folder);
        std::sort(entries.begin(), entries.end());
        for (const fs::directory_entry& entry : entries) {
            const fs::path& path = entry.path();
            if (path.filename().string().starts_with('.')) continue;
            if (entry.is_directory(error)) {
                if (fs::canonical(path, error) != results_) add_folder(path);
            } else if (const Content content = content_by_name(path); content == Content::spectra) {
                add_file(path);
            } else if (content == Content::series) {
                series_.push_back(path);
            } else {
                leave_out(path);
            }
        }
    }

    fs::path results_;
    std::vector<fs::path> files_, series_;
    std::map<std::string, std::size_t> seen_;  ///< real paths, each with its place in files_
    std::set<fs::path> folders_;
    std::size_t others_ = 0;
    fs::path other_;
};

}  // namespace

std::vector<fs::path> find_data(std::span<const fs::path> paths, const fs::path& results) {
    DataFinder finder(results);
    for (const fs::path& path : paths) finder.add(path);
    return finder.finish(paths.front());
}

std::vector<fs::path> read_list(const fs::path& list) {
    std::vector<fs::path> paths;
    input::for_each_line(input::File(list), [&](std::string_view line, std::int64_t /*number*/) {
        std::error_code unknown;
        // A name may have any character, so a line is tidied only if it names nothing as it stands.
        if (!fs::exists(line, unknown)) {
            line = input::trim(line);
            if (line.starts_with('#')) return;
            if (line.size() > 1 && line.front() == line.back() && (line.front() == '"' || line.front() == '\''))
                line = line.substr(1, line.size() - 2);
        }
        if (!line.empty()) paths.emplace_back(line);
    });
    if (paths.empty()) input::refuse(list.string(), "the list is empty. Name a file or a folder on each line.");
    return paths;
}

std::int64_t bytes_of(std::span<const fs::path> files) {
    std::int64_t total = 0;
    for (const fs::path& file : files) {
        std::error_code error;
        const std::uintmax_t bytes = fs::file_size(file, error);
        if (!error) total += static_cast<std::int64_t>(bytes);
        if (error && fs::is_regular_file(input::whole_file(file), error)) total += input::File(file).size();
    }
    return total;
}

void read_ahead(const fs::path& file) {
    // Beyond its start, the search's own reading keeps the disk busy.
    constexpr std::int64_t most = 256 << 20;
    // Linux cuts a request down to the device's read-ahead, which may be this small.
    constexpr std::int64_t step = 128 << 10;
    const std::int64_t bytes = std::min(bytes_of({&file, 1}), most);
    const Descriptor opened(bytes > 0 ? ::open(file.c_str(), O_RDONLY | O_CLOEXEC) : -1);
    for (std::int64_t at = 0; opened && at < bytes; at += step)
        ::posix_fadvise(opened.get(), at, step, POSIX_FADV_WILLNEED);
}

}  // namespace hd
