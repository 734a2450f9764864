// Lists of channels and frequencies, as typed after --zap or kept in files. Other programs count channels from 0 or
// from 1, in file order or from the lowest frequency. Where the text does not show which, the user is asked.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/masks/mask.hpp"

namespace hd::input {
namespace {

using namespace std::string_view_literals;

constexpr auto separators = " \t,;|\"'[]()"sv;
constexpr auto heimdall_flag = "-zap_chans"sv;
constexpr std::size_t max_items = 4 * max_channels;

/// A number or an inclusive range.
struct Item {
    enum Kind : std::uint8_t { single, range, presto_range };
    Kind kind = single;
    double low = 0;
    double high = 0;
    double step = 1;
    bool in_mhz = false;
    std::int64_t line = 0;

    [[nodiscard]] bool is_bare() const { return kind == single && !in_mhz; }
    [[nodiscard]] bool is_presto() const { return kind == presto_range && !in_mhz; }
};

/// What is wrong with a line. The caller knows where the line came from.
struct Fault : std::runtime_error {
    Fault(std::int64_t at, const std::string& message) : std::runtime_error(message), line(at) {}
    std::int64_t line;
};

class LineParser {
public:
    LineParser(std::string_view line, std::int64_t number) : text_(lower_case(line)), rest_(text_), line_(number) {}

    void append_to(std::vector<Item>& items) {
        for (skip(separators); !rest_.empty(); skip(separators)) {
            started_ = rest_;
            if (items.size() == max_items)
                throw Fault(line_, fmt::format("there are over {} entries. Use ranges.", max_items));
            items.push_back(item());
            if (!rest_.empty() && separators.find(rest_.front()) == std::string_view::npos) fail();
        }
    }

private:
    Item item() {
        Item item{.line = line_};
        const bool heimdall = take(heimdall_flag);
        item.low = item.high = number();
        double low_unit = unit();
        double high_unit = low_unit;
        // The dash that word processors put in ranges counts too.
        if (heimdall || take("-") || take("\u2013") || take("..") || take("to")) {
            item.kind = Item::range;
            item.high = number();
            high_unit = unit();
        } else if (take(":")) {
            item.kind = Item::presto_range;
            item.high = number();
            high_unit = unit();
            if (take(":")) item.step = number();
        }
        if (low_unit == 0) low_unit = high_unit;
        if (high_unit == 0) high_unit = low_unit;
        item.in_mhz = low_unit != 0;
        if (item.in_mhz) {
            item.low *= low_unit;
            item.high *= high_unit;
        }
        if (item.low > item.high) std::swap(item.low, item.high);
        if (!is_whole(item.step) || item.step < 1 || (item.in_mhz && item.step != 1)) fail();
        return item;
    }

    void skip(std::string_view characters) {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(characters), rest_.size()));
    }

    /// Takes `word`, and any spaces before it, if it is next.
    bool take(std::string_view word) {
        const std::size_t at = rest_.find_first_not_of(' ');
        if (at == std::string_view::npos || !rest_.substr(at).starts_with(word)) return false;
        // In "5 -7" the second may be a negative number.
        if (word == "-" && at > 0 && !rest_.substr(at).starts_with("- ")) return false;
        rest_.remove_prefix(at + word.size());
        return true;
    }

    double number() {
        skip(blanks);
        if (rest_.empty() || !is_digit(rest_.front())) fail();
        double value = 0;
        const auto [stop, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
        if (error != std::errc{}) fail();
        std::size_t length = stop - rest_.data();
        if (rest_.substr(length - 1).starts_with("..")) --length;
        rest_.remove_prefix(length);
        return value;
    }

    /// MHz in the unit that follows; 0 if none does.
    double unit() {
        if (take("mhz")) return 1;
        return take("ghz") ? 1e3 : 0;
    }

    [[noreturn]] void fail() const {
        throw Fault(line_,
                    fmt::format("cannot read '{}'. Write channels as 5,7,100-120 and frequencies as 1200-1210MHz.",
                                printable(started_.substr(0, 30))));
    }

    std::string text_;
    std::string_view rest_;
    std::string_view started_;
    std::int64_t line_;
};

/// Flags every channel that any part of a range of frequencies falls in.
void flag_frequencies(const Header& header, const Item& item, std::span<const int> ascending, ChannelFlags& flags) {
    // A range that only touches a channel's edge leaves it alone. One frequency on an edge takes both sides.
    const double reach = header.channel_mhz * (item.low < item.high ? 0.5 - 1e-6 : 0.5 + 1e-6);
    const auto freq = [&](int channel) { return header.freq_mhz[channel]; };
    const auto first = std::ranges::lower_bound(ascending, item.low - reach, {}, freq);
    const auto end = std::ranges::upper_bound(ascending, item.high + reach, {}, freq);
    if (first == end)
        spdlog::info("{}: no channel lies at {:g}-{:g} MHz, which is to be masked.", header.file, item.low, item.high);
    std::for_each(first, end, [&](int channel) { flags[channel] = true; });
}

/// `form` is how channels are counted: channels, sigproc or presto.
void flag_items(const Header& header, std::span<const Item> items, std::string_view form, ChannelFlags& flags) {
    const std::vector<int> ascending = ascending_channels(header);
    const double bottom = header.freq_mhz[ascending.front()];
    const double top = header.freq_mhz[ascending.back()];
    const int base = form == "sigproc" ? 1 : 0;
    std::int64_t line_with_unit = -1;
    for (auto item = items.rbegin(); item != items.rend(); ++item) {
        if (item->in_mhz) {
            line_with_unit = item->line;
            flag_frequencies(header, *item, ascending, flags);
            continue;
        }
        const bool in_band = item->high >= bottom && item->low <= top;
        if (in_band && item->line == line_with_unit) {
            throw Fault(
                item->line,
                fmt::format(
                    "{} may be a channel or a frequency. Give each frequency its own MHz, and put channels last.",
                    item->high));
        }
        for (const double value : {item->low, item->high}) {
            if (is_whole(value) && value >= base && value < header.channels() + base) continue;
            throw Fault(item->line, fmt::format("{} is not a channel of {}, which has {} to {}. {}", value, header.file,
                                                base, header.channels() - 1 + base,
                                                value == header.channels() && item->line > 0
                                                    ? "If the list counts from 1, put sigproc: before the file's name."
                                                    : "For a frequency, add MHz."));
        }
        for (auto c = std::llround(item->low) - base; c <= std::llround(item->high) - base;
             c += std::llround(item->step)) {
            flags[form == "presto" ? ascending[c] : c] = true;
        }
    }
}

/// The entries of a file, and the signs of how it is meant.
struct Listing {
    std::vector<Item> items;
    std::int64_t lines = 0;       ///< that hold entries
    std::int64_t pair_lines = 0;  ///< that hold just two bare numbers
    bool bare_commas = false;     ///< the last such line has commas between numbers and no blanks, as PRESTO wants
    bool titled = false;
    bool title_has_unit = false;
};

/// Whether a line is words. A missing value is not, nor is one word before numbers, which may be entries.
bool is_title(std::string_view line) {
    const auto all = words(line, separators);
    const std::string first = lower_case(all.front());
    if (!is_letter(first.front()) || first == "nan" || first == "inf" || first == "n/a") return false;
    return all.size() == 1 ||
           !std::all_of(all.begin() + 1, all.end(), [](auto word) { return is_digit(word.front()); });
}

Listing read_listing(const File& file) {
    Listing listing;
    for_each_line(file, [&](std::string_view line, std::int64_t number) {
        line = trim(line.substr(0, line.find('#')));
        if (line.find_first_not_of(separators) == std::string_view::npos) return;
        if (listing.items.empty() && is_title(line)) {
            spdlog::info("{}:{}: '{}' is taken as a title.", file.name(), number, printable(line));
            listing.titled = true;
            listing.title_has_unit |= lower_case(line).find("hz") != std::string::npos;
            return;
        }
        const std::size_t before = listing.items.size();
        LineParser(line, number).append_to(listing.items);
        const auto added = std::span(listing.items).subspan(before);
        ++listing.lines;
        if (added.size() == 2 && std::ranges::all_of(added, &Item::is_bare)) ++listing.pair_lines;
        listing.bare_commas = added.size() > 1 && line.find_first_not_of("0123456789,") == std::string_view::npos;
    });
    if (listing.titled && listing.items.empty())
        refuse(file.name(), "it has text but lists no channels. Is it a mask?");
    return listing;
}

bool all_flags(std::span<const Item> items) {
    return std::ranges::all_of(items,
                               [](const Item& item) { return item.is_bare() && (item.low == 0 || item.low == 1); });
}

/// Tells the form from the text, or refuses with the forms that it may be.
std::string_view form_of(const Header& header, std::string_view name, const Listing& listing) {
    const std::vector<Item>& items = listing.items;
    if (items.size() > 2 && all_flags(items)) {
        if (2 * std::ranges::count(items, 1.0, &Item::low) > std::ssize(items)) return "keep";
        refuse(name,
               "most of its flags are 0, so 1 may mark the channels to keep or those to drop. Name it as keep:{0} or "
               "drop:{0}.",
               name);
    }
    if (std::ranges::any_of(items, &Item::is_presto)) {
        spdlog::info("{}: ranges with colons are PRESTO's, so channels are counted from the lowest frequency.", name);
        return "presto";
    }
    if (listing.title_has_unit && std::ranges::none_of(items, &Item::in_mhz)) {
        refuse(name,
               "its title speaks of frequencies, but its numbers have no unit. Add MHz to each, or name it as "
               "channels:{}.",
               name);
    }
    if (listing.lines > 1 && listing.pair_lines == listing.lines) {
        refuse(name,
               "two numbers on each line may be two channels or a range. Write ranges as 100-120, or name it as "
               "channels:{}.",
               name);
    }
    if (listing.lines == 1 && listing.bare_commas && !std::ranges::is_sorted(header.freq_mhz)) {
        refuse(name,
               "a line of commas may count channels in file order or, as PRESTO does, from the lowest frequency. "
               "Name it as channels:{0} or presto:{0}.",
               name);
    }
    return "channels";
}

}  // namespace

void flag_zapped(const Header& header, std::string_view zap, ChannelFlags& flags) {
    try {
        std::vector<Item> items;
        LineParser(trim(zap), 0).append_to(items);
        if (std::ranges::any_of(items, &Item::is_presto)) {
            throw Fault(
                0, "a colon is PRESTO's range, which counts from the lowest frequency. Write 100-120, in file order.");
        }
        flag_items(header, items, "channels", flags);
    } catch (const Fault& fault) {
        throw ConfigError(fmt::format("zap = '{}': {}", printable(zap), fault.what()));
    }
}

void flag_listed(const Header& header, const std::string& path, std::string_view form, ChannelFlags& flags) {
    try {
        const Listing listing = read_listing(File(path));
        if (form.empty()) form = form_of(header, path, listing);
        if (form != "keep" && form != "drop") return flag_items(header, listing.items, form, flags);
        if (!all_flags(listing.items) || listing.items.size() != flags.size()) {
            refuse(path, "it has {} entries, but needs a 0 or 1 for each of the {} channels of {}.",
                   listing.items.size(), flags.size(), header.file);
        }
        for (std::size_t c = 0; c < flags.size(); ++c) {
            if ((listing.items[c].low == 1) == (form == "drop")) flags[c] = true;
        }
    } catch (const Fault& fault) {
        throw InputError(fmt::format("{}:{}: {}", path, fault.line, fault.what()));
    }
}

}  // namespace hd::input
