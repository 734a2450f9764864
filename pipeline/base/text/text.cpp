#include "pipeline/base/text/text.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "pipeline/base/text/refuse.hpp"

namespace hd::input {
namespace {

constexpr std::int64_t chunk_bytes = 1 << 20;
/// Room for all of max_channels on one line.
constexpr std::int64_t max_line_bytes = 32 << 20;

std::optional<double> sexagesimal_deg(std::string_view text, double degrees_per_whole, double limit_deg) {
    const auto parts = words(text, ": ");
    if (parts.size() < 2 || parts.size() > 3) return {};
    double degrees = 0;
    for (const std::string_view part : parts) {
        const auto value = to_number(part);
        if (!value) return {};
        degrees += std::abs(*value) * degrees_per_whole;
        degrees_per_whole /= 60;
    }
    if (degrees > limit_deg) return {};
    return parts.front().starts_with('-') ? -degrees : degrees;
}

}  // namespace

std::string printable(std::string_view text) {
    std::string shown(text.substr(0, 80));
    std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, '?');
    return shown;
}

std::string_view trim(std::string_view text) {
    const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
    while (!text.empty() && blank(text.front())) text.remove_prefix(1);
    while (!text.empty() && blank(text.back())) text.remove_suffix(1);
    return text;
}

std::string lower_case(std::string_view text) {
    std::string lower(text);
    for (char& c : lower) c = is_letter(c) ? static_cast<char>(c | 0x20) : c;
    return lower;
}

std::vector<std::string_view> words(std::string_view text, std::string_view separators) {
    std::vector<std::string_view> found;
    for (auto at = text.find_first_not_of(separators); at < text.size();) {
        const auto end = text.find_first_of(separators, at);
        found.push_back(text.substr(at, end - at));
        at = text.find_first_not_of(separators, end);
    }
    return found;
}

std::optional<double> to_number(std::string_view text) {
    if (text.starts_with('+')) text.remove_prefix(1);
    double value = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(end - text.size(), end, value);
    return error == std::errc{} && stop == end && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

bool is_whole(double value) {
    return std::abs(value) <= 0x1p53 && value == static_cast<double>(static_cast<std::int64_t>(value));
}

std::optional<double> right_ascension_deg(std::string_view text) { return sexagesimal_deg(text, 15, 360); }
std::optional<double> declination_deg(std::string_view text) { return sexagesimal_deg(text, 1, 90); }

int beam_number(std::string_view label) {
    const char* const end = label.data() + label.size();
    int beam = 0;
    std::from_chars(std::find_if(end - label.size(), end, is_digit), end, beam);
    return label.starts_with('-') ? 0 : beam;
}

void for_each_line(const File& file, const std::function<void(std::string_view, std::int64_t)>& visit) {
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    std::string pending;
    std::int64_t number = 0;
    bool after_return = false;
    for (std::int64_t at = file.head(3) == byte_order_mark ? 3 : 0; at < file.size(); at += chunk_bytes) {
        const std::size_t kept = pending.size();
        pending.resize(kept + std::min(chunk_bytes, file.size() - at));
        file.read(at, std::as_writable_bytes(std::span(pending).subspan(kept)));
        if (pending.find('\0', kept) != std::string::npos)
            refuse(file.name(), "this is not UTF-8 text. Save it as that.");
        const std::string_view text = pending;
        std::size_t start = 0;
        // Two searches for one character are much faster than one for either.
        std::size_t feed = text.find('\n', kept);
        std::size_t carriage = text.find('\r', kept);
        for (std::size_t i = std::min(feed, carriage); i < text.size(); i = std::min(feed, carriage)) {
            (i == feed ? feed : carriage) = text.find(text[i], i + 1);
            const bool ends_pair = after_return && i == start && text[i] == '\n';
            if (!ends_pair) visit(text.substr(start, i - start), ++number);
            after_return = text[i] == '\r';
            start = i + 1;
        }
        pending.erase(0, start);
        if (std::ssize(pending) > max_line_bytes) {
            refuse(file.name(), "line {} is longer than the limit of {} bytes. Split it.", number + 1, max_line_bytes);
        }
    }
    if (!pending.empty()) visit(pending, number + 1);
}

}  // namespace hd::input
