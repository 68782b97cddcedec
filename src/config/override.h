/* One broker property, such as addressSettings."a.#".maxDeliveryAttempts=3, as an edit of the tree. Edits
 * come before judging, so their values pass the same rules as the XML's. */
#ifndef CONFIG_OVERRIDE_H
#define CONFIG_OVERRIDE_H

#include "config/loader.h"

/* `index` speeds up a run of edits: start with an empty one, and free it after the last. `place` holds the
 * value as its text. */
void override_apply(struct loader *loader, struct map *index, struct str key, const struct node *place);
/* Call it after the last edit. */
void override_finish(struct loader *loader);

#endif
