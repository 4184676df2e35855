// A plugin in C. Its one routine, `double_it`, doubles the integer field `count`.

#include <stdlib.h>
#include <string.h>

#include "plugin.h"

typedef exports_afterimage_plugin_routines_routine_t routine_t;

static afterimage_plugin_types_field_t *count_field(void) {
    afterimage_plugin_types_field_t *field = calloc(1, sizeof *field);
    plugin_string_dup(&field->name, "count");
    field->kind = AFTERIMAGE_PLUGIN_TYPES_KIND_INTEGER;
    return field;
}

void exports_afterimage_plugin_routines_describe(exports_afterimage_plugin_routines_list_routine_t *routines) {
    routine_t *routine = calloc(1, sizeof *routine);
    plugin_string_dup(&routine->name, "double_it");
    routine->reads.ptr = count_field();
    routine->reads.len = 1;
    routine->writes.ptr = count_field();
    routine->writes.len = 1;
    routine->independent = true;
    routines->ptr = routine;
    routines->len = 1;
}

bool exports_afterimage_plugin_routines_run(exports_afterimage_plugin_routines_call_t *call,
                                            exports_afterimage_plugin_routines_output_t *output,
                                            exports_afterimage_plugin_routines_abort_t *failure) {
    int64_t *counts = call->input.columns.ptr[0].values.val.integer.ptr;
    for (uint32_t row = 0; row < call->input.rows; row++) {
        if (__builtin_mul_overflow(counts[row], 2, &counts[row])) {
            plugin_string_dup(&failure->message, "the count is too large");
            failure->row.is_some = true;
            failure->row.val = row;
            return false;
        }
    }
    memset(output, 0, sizeof *output);
    output->rows.table = call->input;
    return true;
}
