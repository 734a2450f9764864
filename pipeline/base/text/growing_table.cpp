#include "pipeline/base/text/growing_table.hpp"

#include <fcntl.h>
#include <spdlog/fmt/chrono.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "hd/error.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t longest_line = 64 << 10;
constexpr std::size_t recent_bytes = 1 << 20;

std::size_t count_commas(std::string_view line) {
    bool quoted = false;
    return std::ranges::count_if(line, [&](char c) {
        quoted = quoted != (c == '"');
        return c == ',' && !quoted;
    });
}

std::string as_cell(std::string_view field) {
    if (field.empty() || input::to_number(field)) return std::string(field);
    std::string cell = "\"";
    for (const char letter : field) cell.append(letter == '"' ? 2 : 1, letter);
    return cell + '"';
}

}  // namespace

GrowingTable::GrowingTable(fs::path path, std::string columns, std::int64_t most_bytes)
    : path_(std::move(path)), columns_(std::move(columns)), most_bytes_(most_bytes) {
    open();
}

std::int64_t GrowingTable::size() const { return ::lseek(file_.get(), 0, SEEK_END); }

std::string GrowingTable::read(std::int64_t at, std::int64_t bytes) const {
    std::string text(bytes, '\0');
    text.resize(std::max<ssize_t>(::pread(file_.get(), text.data(), text.size(), at), 0));
    return text;
}

/// A last line without its end is given one if it has all its cells, and was otherwise cut short. Returns the last
/// line.
std::string GrowingTable::end_last_line(std::string_view first_line) {
    std::string tail = read(std::max<std::int64_t>(size_ - longest_line, 0), longest_line);
    const std::string_view rest = std::string_view(tail).substr(tail.rfind('\n') + 1);
    if (!rest.empty() && count_commas(rest) >= count_commas(first_line)) {
        write("\n");
        return std::string(rest) + "\n";
    }
    size_ -= std::ssize(rest);
    if (!rest.empty() && ::ftruncate(file_.get(), size_) != 0) cannot_write(path_);
    tail.resize(tail.size() - rest.size());
    return tail.size() < 2 ? tail : tail.substr(tail.rfind('\n', tail.size() - 2) + 1);
}

void GrowingTable::open() {
    const auto open_file = [&] {
        file_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
        if (!file_) cannot_write(path_);
        size_ = size();
    };
    open_file();
    const std::string head = read(0, longest_line);
    const std::string first_line = head.substr(0, head.find('\n'));
    const bool begun = columns_.starts_with(head);
    const std::string last_line = "\n" + end_last_line(begun ? columns_ : first_line);
    if (!begun && first_line != columns_) {
        if (!convert()) set_aside();
        open_file();
    }
    if (size_ == 0) write(columns_ + "\n");
    if (const std::size_t found = recent_.rfind(last_line); found != std::string::npos && last_line.size() > 1) {
        write(std::string_view(recent_).substr(found + last_line.size()));
    } else {
        recent_ = last_line;
    }
}

/// Writes the file anew with the present columns. False if that would lose anything.
bool GrowingTable::convert() {
    std::vector<input::ColumnIndex> places;
    const auto find_columns = [&](const input::TableHead& head) {
        places.clear();
        for (const std::string_view name : input::words(columns_, ","))
            places.push_back(head.find({input::plain_name(name)}));
        return std::ranges::count_if(places, &input::ColumnIndex::has_value) == std::ssize(head.names);
    };
    const fs::path draft = path_.parent_path() / ("." + path_.filename().string());
    TextFile out(draft);
    out.write(columns_);
    const auto copy_row = [&](const input::TableRow& row) {
        for (const input::ColumnIndex& place : places)
            out.write((&place == places.data() ? "\n" : ",") + as_cell(row.text(place)));
    };
    bool converted = false;
    try {
        converted = input::read_table(path_, "", find_columns, copy_row) == input::TableFound::table;
    } catch (const InputError& error) {
        spdlog::warn("{}", error.what());
    }
    out.write("\n");
    out.close();
    if (converted) flush_to_disk(draft);
    if ((converted ? std::rename(draft.c_str(), path_.c_str()) : ::unlink(draft.c_str())) != 0) cannot_write(path_);
    return converted;
}

void GrowingTable::set_aside() {
    const auto now = std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
    const fs::path older = fs::path(path_).replace_extension(fmt::format(".{:%FT%H-%M-%S}.csv", now));
    if (std::rename(path_.c_str(), older.c_str()) != 0) cannot_write(older);
    spdlog::info("{} is begun anew. Its earlier rows are in {}.", path_.string(), older.filename().string());
}

void GrowingTable::write(std::string_view text) {
    for (std::string_view rest = text; !rest.empty();) {
        const ssize_t count = ::write(file_.get(), rest.data(), rest.size());
        if (count < 0 && errno != EINTR) {
            const int error = errno;
            std::ignore = ::ftruncate(file_.get(), size_);
            cannot_write(path_, error);
        }
        rest.remove_prefix(std::max<ssize_t>(count, 0));
    }
    size_ += std::ssize(text);
}

void GrowingTable::append(std::string_view lines) {
    if (!file_.is_at(path_) || size() != size_) open();
    if (lines.empty()) return;
    if (size_ >= most_bytes_) {
        set_aside();
        open();
    }
    write(lines);
    recent_ += lines;
    if (recent_.size() > 2 * recent_bytes) recent_.erase(0, recent_.size() - recent_bytes);
}

void GrowingTable::each_row(
    const std::vector<std::string_view>& names,
    const std::function<void(const input::TableRow&, const std::vector<std::size_t>&)>& visit) const {
    fs::path newest;
    for (const auto& file : fs::directory_iterator(fs::absolute(path_).parent_path())) {
        const std::string name = file.path().filename();
        if (name.starts_with(path_.stem().string() + ".2") && name.ends_with(".csv"))
            newest = std::max(newest, file.path());
    }
    std::vector<std::size_t> places;
    const auto find_columns = [&](const input::TableHead& head) {
        places.clear();
        for (const std::string_view name : names) {
            if (const auto place = head.find({input::plain_name(name)})) places.push_back(*place);
        }
        return places.size() == names.size();
    };
    for (const fs::path& path : {newest, path_}) {
        if (!path.empty())
            std::ignore = input::read_table(path, "", find_columns, [&](const auto& row) { visit(row, places); });
    }
}

}  // namespace hd
