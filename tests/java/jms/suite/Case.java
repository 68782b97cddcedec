import java.lang.annotation.ElementType;
import java.lang.annotation.Target;

/** Marks a method that harness/jms_suite.py lists as a test. */
@Target(ElementType.METHOD)
@interface Case {
}
