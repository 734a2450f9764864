#include "tools/triggers.hpp"

#include <spdlog/fmt/fmt.h>

#include "pipeline/results/export/voevent.hpp"

namespace hd::cli {

std::vector<Option> trigger_options() {
    const TriggerOptions usual;
    return {{"trigger", "receiver",
             "where to send triggers: JSON lines to a FILE, udp://HOST:PORT or tcp://HOST:PORT; VOEvents to "
             "voevent:FOLDER or a broker at voevent://HOST:PORT; or coincidencer://HOST:PORT (may be repeated)",
             true},
            {"trigger-snr", "S/N", "lowest S/N of a trigger (default: the threshold)"},
            {"trigger-score", "0..1", "lowest score of a trigger (default: no limit)"},
            {"trigger-dm-min", "pc/cm^3", "lowest DM of a trigger (default: no limit)"},
            {"trigger-dm-max", "pc/cm^3", "highest DM of a trigger (default: no limit)"},
            {"trigger-width-min", "s", "narrowest trigger (default: no limit)"},
            {"trigger-width-max", "s", "widest trigger (default: no limit)"},
            {"trigger-rate", "count",
             fmt::format("most triggers from one beam in a minute of data; 0 is no limit (default: {}; if ingest has "
                         "many beams, only for VOEvents)",
                         usual.rules.per_minute)},
            {"trigger-expiry", "s",
             fmt::format("how long a trigger is tried on a receiver that fails (default: {})", usual.expiry_s)},
            {"voevent", "key=value", "what a VOEvent says that the data cannot tell, such as tsys=28 (may be repeated)",
             true}};
}

TriggerOptions triggers_of(const Arguments& arguments, const std::filesystem::path& folder) {
    TriggerOptions options;
    options.receivers = arguments.list("trigger");
    options.undelivered = folder / "undelivered.jsonl";
    options.expiry_s = arguments.number("trigger-expiry", options.expiry_s);
    options.voevent = parse_voevent_options(arguments.list("voevent"));
    TriggerRules& rules = options.rules;
    rules.snr_min = arguments.number("trigger-snr", rules.snr_min);
    rules.score_min = arguments.number("trigger-score", rules.score_min);
    rules.dm_min = arguments.number("trigger-dm-min", rules.dm_min);
    rules.dm_max = arguments.number("trigger-dm-max", rules.dm_max);
    rules.width_min = arguments.number("trigger-width-min", rules.width_min);
    rules.width_max = arguments.number("trigger-width-max", rules.width_max);
    rules.per_minute = arguments.whole("trigger-rate", rules.per_minute);
    return options;
}

}  // namespace hd::cli
